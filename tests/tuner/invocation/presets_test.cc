// From a user's command, through its preset, to the commands of trials and of the real job.
#include <gmock/gmock.h>

#include "tests/tuner/invocation/command_folder.h"
#include "tuner/adopt/inference.h"
#include "tuner/command/command.h"
#include "tuner/command/todays_job.h"
#include "tuner/invocation/draft.h"
#include "tuner/invocation/recorded.h"
#include "tuner/plan/plan.h"
#include "tuner/text/errors.h"

namespace partune::tuner {
namespace {

struct Tuning {
  explicit Tuning(Invocation users_command, const TuneRequest& request = {})
      : command(std::move(users_command)) {
    const TunerDraft draft =
        infer_tuner_file(request, {.script = "train.py"}, command,
                         {.nodes = 1, .devices_per_node = 4, .device_kind = "gpu"});
    spec = read_spec({draft.root}, "tune.json", command);
    plan = make_plan(spec, {.nodes = 1, .gpus_per_node = 4});
    builder.emplace(spec, command, plan.problem);
  }

  storage::Launch launch(const search::Config& config, Site::Stage stage) const {
    return builder->build(config, {stage, "Job1", "/sweep/Job1"});
  }

  Invocation command;
  Spec spec;
  Plan plan;
  std::optional<CommandBuilder> builder;
};

storage::Launch only_dimensions(const Invocation& command, const storage::Launch& launch) {
  Draft draft(command);
  for (const Edit& edit : launch.edits) {
    if (edit.reason == Edit::Reason::kDimension) {
      EXPECT_TRUE(draft.repeat(edit)) << shown_name(edit.place);
    }
  }
  return draft.render("/sweep/Job1");
}

class Presets : public CommandFolder, public testing::WithParamInterface<const char*> {
 public:
  Presets() {
    write("ds.json", R"({"zero_optimization": {"stage": 2}, "train_micro_batch_size_per_gpu": 2})");
    write("recipe.yaml",
          "# mine\nper_device_train_batch_size: 2\ngradient_accumulation_steps: 4\n"
          "output_dir: out\npush_to_hub: yes\ndeepspeed: ds.json\n");
    write("job.toml", "[training]\nlocal_batch_size = 4\n[metrics]\nenable_wandb = true\n");
    write(
        "model.json",
        R"({"num_hidden_layers": 8, "hidden_size": 64, "num_attention_heads": 4, "vocab_size": 64})");
  }
};

TEST_P(Presets, TheRealJobIsTheTrialWithOnlyItsDimensions) {
  const Tuning tuning(command(GetParam()), {.model = "model.json"});
  const std::vector<search::Config>& candidates = tuning.plan.problem.candidates;
  ASSERT_GT(candidates.size(), 3);
  EXPECT_EQ(tuning.launch(tuning.plan.problem.baseline.value(), Site::Stage::kFinal).script_args,
            tuning.command.source().args);
  for (std::size_t at = 0; at < candidates.size(); at += 1 + candidates.size() / 12) {
    const storage::Launch real = tuning.launch(candidates[at], Site::Stage::kFinal);
    const storage::Launch stripped =
        only_dimensions(tuning.command, tuning.launch(candidates[at], Site::Stage::kTrial));
    EXPECT_EQ(real.script_args, stripped.script_args) << candidates[at].summary();
    EXPECT_EQ(real.files, stripped.files) << candidates[at].summary();
  }
}

INSTANTIATE_TEST_SUITE_P(
    Commands, Presets,
    testing::Values(
        "--per_device_train_batch_size=2 --gradient_accumulation_steps=4 --output_dir=out "
        "--push_to_hub",
        "recipe.yaml gradient_checkpointing=true",
        "--deepspeed_config ds.json --gradient_accumulation_steps 2",
        "--num-layers 8 --micro-batch-size 1 --global-batch-size 16 --seq-length 64 --save ckpt "
        "--recompute-activations --context-parallel-size 1",
        "--job.config_file job.toml"));

using Commands = CommandFolder;

TEST_F(Commands, ASearchedSettingOutlastsThePresetAndTheGuard) {
  const Tuning tuning(
      command("--per_device_train_batch_size 2 --logging_steps 50 --report_to wandb"),
      {.vary = {"logging_steps=50,100", "report_to=wandb,none"}, .vary_only = true});
  for (const search::Config& config : tuning.plan.problem.candidates) {
    const Invocation trial({.args = tuning.launch(config, Site::Stage::kTrial).script_args});
    for (const char* name : {"logging_steps", "report_to"})
      EXPECT_EQ(trial.find(name).value().value.text, search::to_text(config.get(name)));
  }
  EXPECT_THAT(tuning.builder->applied().notes,
              testing::Contains(testing::HasSubstr("logging_steps is searched")));
}

TEST_F(Commands, EditsCarryOverToWhatAScriptWorksOutToday) {
  write("monday.yaml", "batch: 2\nseed: 1\n");
  write("friday.yaml", "batch: 2  # new\nseed: 5\n");
  write("other.yaml", "batch: 3\n");
  const Tuning tuning(command("--config monday.yaml --out=monday"),
                      {.vary = {"batch=2,8"}, .metric = "ips"});
  const storage::Launch tuned =
      tuning.launch(search::Config().set("batch", std::int64_t{8}), Site::Stage::kFinal);
  const auto today = [&](const char* line) {
    return carry_over(tuned, tuning.command.source().args, command(line), "/today");
  };
  const storage::Launch launch = today("--config friday.yaml --out=friday --resume").value();
  EXPECT_THAT(launch.script_args, testing::ElementsAre("--config", launch.files.at(0).path,
                                                       "--out=friday", "--resume"));
  EXPECT_EQ(launch.files.at(0).content, "batch: 8  # new\nseed: 5\n");
  EXPECT_FALSE(today("--config other.yaml --out=friday"));
  EXPECT_FALSE(today("--config friday.yaml --to=friday"));
}

TEST_F(Commands, AVariantAsksInTheOneLanguage) {
  const auto has_variant = [](const std::string& keys, const Invocation& given) {
    const Node root =
        parse_document("variants: {own: {task_limit: 3, " + keys + "}}", Syntax::kYaml, "a").root;
    return apply_preset(root, "a.yaml", given).find("task_limit") != nullptr;
  };
  const Invocation given = command("fit --a.lr 1 --mode Zero3 --amp no", {{"USE_IT", "1"}});
  for (const char* keys :
       {"when: '${mode} == \"Zero3\"'", "if_given: [absent, fit]", "if_given: lr",
        "if_given: mode=zero*", "if_given: a.*", "if_given: $USE_IT", "unless_given: amp"})
    EXPECT_TRUE(has_variant(keys, given)) << keys;
  EXPECT_FALSE(has_variant("if_given: '*'", {}));
  EXPECT_THAT([&] { has_variant("when: mp > 1", given); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("only ask about the command")));
  EXPECT_THAT([&] { has_variant("if_given: fit, ep_degree: '{value:ep}'", given); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("Write ${ep}")));
}

}  // namespace
}  // namespace partune::tuner

#include "tuner/invocation/draft.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "tests/tuner/invocation/command_folder.h"
#include "tuner/invocation/questions.h"
#include "tuner/invocation/recorded.h"

namespace partune::tuner {
namespace {

using Drafts = CommandFolder;
using Questions = CommandFolder;

Node json_node(const std::string& json) {
  return parse_document(json, Syntax::kJson, "value").root;
}

std::string line_after(std::string_view line, const std::function<void(Draft&)>& edit) {
  const Invocation command = CommandFolder::command(line);
  Draft draft(command);
  edit(draft);
  return launcher::join(draft.render("copies").script_args, " ");
}

std::string with_option(std::string_view line, const std::string& name, const std::string& json,
                        Operands operands = Operands::kOne) {
  return line_after(line,
                    [&](Draft& draft) { draft.set_option(name, json_node(json), operands, {}); });
}

TEST_F(Drafts, AnEditKeepsThePlaceAndTheSpelling) {
  EXPECT_EQ(with_option("--num-workers=2 --x 1", "num_workers", "4"), "--num-workers=4 --x 1");
  EXPECT_EQ(with_option("--workers 2 SOLVER.LR 0.1", "workers", "1"), "--workers 1 SOLVER.LR 0.1");
  EXPECT_EQ(with_option("--w 2 SOLVER.LR 0.1 SEED 1", "SOLVER.LR", "0.2"),
            "--w 2 SOLVER.LR 0.2 SEED 1");
  EXPECT_EQ(with_option("--amp yes data", "amp", "false"), "--amp no data");
  EXPECT_EQ(with_option("--amp --lr 1e-4", "amp", "true"), "--amp --lr 1e-4");
  EXPECT_EQ(with_option("--lr 1e-4", "lr", "0.0001"), "--lr 1e-4");
  EXPECT_EQ(with_option("--amp data --x", "amp", "false", Operands::kNone), "data --x");
  EXPECT_EQ(with_option("+a.b=1 c=2", "a.b", "3"), "+a.b=3 c=2");
  EXPECT_EQ(with_option("--args beta=1 --x", "args", "\"beta=2\""), "--args beta=2 --x");
  EXPECT_EQ(with_option("--train.max_steps 9", "max_steps", "3"), "--train.max_steps 3");
  EXPECT_EQ(with_option("--bs 1 --x --bs 2", "bs", "4"), "--x --bs 4");
}

TEST_F(Drafts, ANewSettingGoesWhereTheScriptSeesItInTheStyleOfItsNeighbours) {
  EXPECT_EQ(with_option("--a=1 -- --b=2", "n", "3"), "--a=1 --n=3 -- --b=2");
  EXPECT_EQ(with_option("--a 1 --opts A.B 2", "n", "3"), "--a 1 --n 3 --opts A.B 2");
  EXPECT_EQ(with_option("cfg.py A.B 2", "n", "3"), "cfg.py --n 3 A.B 2");
  EXPECT_EQ(with_option("--a 1 recompute:full", "n", "3"), "--n 3 --a 1 recompute:full");
  EXPECT_EQ(with_option("--files a.en a.de a.fr", "n", "3"), "--n 3 --files a.en a.de a.fr");
  EXPECT_EQ(with_option("--lr 1 a.b=1 c=2", "n", "3"), "--n 3 --lr 1 a.b=1 c=2");
  EXPECT_EQ(with_option("--lr 1 OUT_DIR o SEED 1", "n", "3"), "--n 3 --lr 1 OUT_DIR o SEED 1");
  EXPECT_EQ(line_after("-o a=1", [](Draft& draft) { draft.append({"-o", "a=2"}); }),
            "-o a=1 -o a=2");
  const auto add_override = [](Draft& draft) {
    draft.set({Place::kOverride, "C.D"}, json_node("3"), {});
  };
  EXPECT_EQ(line_after("a=1 --cfg job", add_override), "a=1 C.D=3 --cfg job");
  EXPECT_EQ(line_after("--x A.B 1", add_override), "--x A.B 1 C.D 3");
}

TEST_F(Drafts, ASettingThatIsRemovedAndSetAgainNeverMoves) {
  const Invocation given = command("--cp=2 --x 1");
  Draft draft(given);
  draft.set({Place::kFlag, "--cp"}, {}, {});
  draft.set({Place::kFlag, "--cp"}, json_node("2"), {});
  const storage::Launch launch = draft.render("copies");
  EXPECT_EQ(launch.script_args, given.source().args);
  EXPECT_THAT(launch.edits, testing::IsEmpty());
}

TEST_F(Drafts, OnlyADimensionEditsWhatIsSearched) {
  write("a.yaml", "logging_steps: 5\n");
  const Invocation given = command("--config a.yaml");
  Draft draft(given, {"logging_steps"});
  draft.give_reason(Edit::Reason::kStage);
  draft.set_option("logging-steps", json_node("1"), Operands::kOne, {});
  EXPECT_THAT(draft.left_alone(), testing::ElementsAre("logging_steps"));
  EXPECT_EQ(draft.render("copies"), storage::Launch{.script_args = given.source().args});
}

TEST_F(Drafts, AnEditedFileIsCopiedWithAllThatLeadToIt) {
  write("recipe.yaml", "# mine\ndeepspeed: ds.json\n");
  write("ds.json", R"({"zero": {"stage": 1}})");
  const Invocation given = command("--config=recipe.yaml");
  Draft draft(given);
  draft.set(given.find("deepspeed.zero.stage").value().place, json_node("3"), {});
  const storage::Launch launch = draft.render("/copies");
  EXPECT_THAT(launch.script_args, testing::ElementsAre("--config=/copies/recipe.yaml"));
  EXPECT_EQ(launch.files.at(0).content, "# mine\ndeepspeed: \"/copies/ds.json\"\n");
  EXPECT_EQ(launch.files.at(1).content, R"({"zero": {"stage": 3}})");
  ASSERT_EQ(launch.edits.size(), 1);
  EXPECT_EQ(shown_name(launch.edits[0].place), "ds.json: zero.stage");
}

TEST_F(Drafts, ACopyStillFindsWhatLiesBesideItsOriginal) {
  write("conf/words.txt", "");
  write("conf/a.yaml", "vocab: words.txt\nn: 1\n");
  const Invocation given = command("conf/a.yaml");
  Draft draft(given);
  draft.set(given.find("n").value().place, json_node("2"), {});
  EXPECT_THAT(draft.render("/copies").files.at(0).content, testing::HasSubstr("/conf/words.txt"));
}

Words any_line() {
  return *rc::gen::container<Words>(rc::gen::element<std::string>(
      "--a", "--b-c", "--b_c=1", "-o", "a=2", "+d.e=x", "~f", "1", "-1", "yes", "text", "", "--",
      "A.B", "fit", "mode:full", "{\"k\": 1}", "--j={k: 1}", "é \xff", "=", "--=1"));
}

RC_GTEST_FIXTURE_PROP(Drafts, RenderingWhatWasParsedGivesTheSameWords, ()) {
  const Invocation given({"train.py", any_line()});
  Draft draft(given);
  draft.change_each([](const Draft::Seen& seen) { return std::optional(seen.value); }, true);
  RC_ASSERT(draft.render("copies") == storage::Launch{.script_args = given.source().args});
}

RC_GTEST_FIXTURE_PROP(Drafts, AValueThatWasSetIsFoundAndItsEditsGiveTheSameLine, ()) {
  const Invocation given({"train.py", any_line()});
  Draft draft(given);
  storage::Facts values;
  for (int count = 0; count < 3; ++count) {
    const std::string name = *rc::gen::element("a", "b_c", "d.e", "n");
    draft.set_option(name, json_node(values[name] = *rc::gen::element("5", "-6")), Operands::kOne,
                     {});
  }
  const storage::Launch launch = draft.render("copies");
  const Invocation edited({"train.py", launch.script_args});
  for (const auto& [name, value] : values) RC_ASSERT(edited.find(name).value().value.text == value);
  Draft again(given);
  for (const Edit& edit : launch.edits) RC_ASSERT(again.repeat(edit));
  const Invocation repeated({"train.py", again.render("copies").script_args});
  for (const auto& [name, value] : values)
    RC_ASSERT(repeated.find(name).value().value.text == value);
}

std::string asked(const Invocation& command, const std::string& formula) {
  return search::to_text(evaluate_formula(command, formula));
}

TEST_F(Questions, HaveOneAnswerWhereverTheCommandSaysIt) {
  write("base.yaml", "depth: 2\nwidth: 3\n");
  write("recipe.yaml", "_base_: base.yaml\nwidth: 4\namp: yes\ndeepspeed: ds.json\nfsdp: []\n");
  write("ds.json", R"({"zero": {"stage": 3}, "batch": "auto"})");
  write("job.toml", "[training]\nsteps = 1_000\n");
  const Invocation given =
      command("fit recipe.yaml --job.config_file job.toml --depth 7 --a.size 9 --name it's",
              {{"ZERO", "2"}});
  for (const auto& [formula, answer] :
       storage::Facts{{"${depth} * ${width}", "28"},
                      {"${amp} == true and not ${fsdp}", "True"},
                      {"${deepspeed.zero.stage} + ${zero.stage}", "6"},
                      {"${batch:-8} + ${absent|ZERO}", "10"},
                      {"${training.steps}", "1000"},
                      {"${size} == null and ${option:size}", "9"},
                      {"${option:zero.stage}", "None"},
                      {"${word:fit} and not ${word:fi}", "True"},
                      {"${name} + '!' + ${depth}", "it's!7"}})
    EXPECT_EQ(asked(given, formula), answer) << formula;
  EXPECT_EQ(asked(command("recipe.yaml deepspeed=null"), "${zero.stage}"), "None");
  EXPECT_EQ(asked({}, "${script} or ${depth}"), "None");
}

TEST_F(Drafts, ARecordWithoutEditsStillShowsWhatChanged) {
  const storage::Launch own{.script_args = {"--mbs", "1", "--amp", "yes", "a.json"},
                            .files = {{"a.json", "a.json", R"({"x": {"y": 1}})"}}};
  const storage::Launch tuned{.script_args = {"--amp", "True", "/t/a.json", "--mbs", "4"},
                              .files = {{"a.json", "/t/a.json", R"({"x": {"y": 2}})"}}};
  Words changes;
  for (const Edit& edit : edits_between(own, tuned))
    changes.push_back(shown_name(edit.place) + " " + shown_value(edit.place, edit.after));
  EXPECT_THAT(changes, testing::IsSupersetOf({"--mbs 4", "a.json: x.y 2"}));
}

}  // namespace
}  // namespace partune::tuner

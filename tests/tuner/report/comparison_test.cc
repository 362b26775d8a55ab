#include "tuner/report/comparison.h"

#include <fmt/core.h>

#include "storage/scratch_folder.h"
#include "tests/tuner/report/recorded_sweep.h"
#include "tuner/text/csv.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"

namespace partune::tuner {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct PastTrial {
  int mp;
  int mbs;
  std::optional<double> score;  // nothing is out of memory
};

struct PastFile {
  std::vector<PastTrial> trials;
  std::string metric = "samples_per_second";
  int gpus = 8;
  int batch = 64;
};

std::string write_history(const std::filesystem::path& path, const PastFile& past) {
  std::string text = "job_id,mp_degree,dp_degree,micro_batch_size,global_batch_size,exec_time," +
                     past.metric + ",max_mem_usage\n";
  for (int job = 0; const auto& [mp, mbs, score] : past.trials) {
    text += fmt::format("{},{},{},{},{},60,{}\n", ++job, mp, past.gpus / mp, mbs, past.batch,
                        score ? fmt::format("{},900", *score) : ",OOM");
  }
  write_file_atomically(path, text);
  return path;
}

Comparison compared(const PastFile& baseline, const PastFile& other) {
  const storage::ScratchFolder folder;
  return compare(load_reports({write_history(folder.path() / "old.csv", baseline),
                               write_history(folder.path() / "new.csv", other)}));
}

Json only_contrast(const Comparison& comparison) {
  return Json::parse(render(comparison, "json"))["comparisons"].at(0);
}

Comparison usual_pair() {
  return compared({{{1, 2, 100}, {1, 1, 80}, {2, 1, 50}, {2, 4, {}}}},
                  {{{2, 4, 90}, {1, 1, 80.4}, {2, 1, 40}, {1, 2, {}}}});
}

TEST(ComparedSweeps, ConfigurationsAreMatchedWithTheWorstChangeFirst) {
  const Json found = only_contrast(usual_pair());
  const auto layout = [](const Json& each) {
    return Json{each["config"]["mp_degree"], each["config"]["micro_batch_size"]};
  };
  EXPECT_NEAR(found["winner_change"]["fraction"], -0.1, 1e-9);
  EXPECT_EQ(found["scaling_efficiency"], nullptr);
  const Json& matched = found["matched"];
  ASSERT_EQ(matched.size(), 2);
  EXPECT_EQ(Json({layout(matched[0]), layout(matched[1])}), Json({{2, 1}, {1, 1}}));
  EXPECT_NEAR(matched[0]["change"]["fraction"], -0.2, 1e-9);
  EXPECT_NEAR(matched[1]["change"]["fraction"], 0.005, 1e-9);
  EXPECT_EQ(matched[0]["change"]["beyond_noise"], true);
  EXPECT_EQ(matched[1]["change"]["beyond_noise"], false);
  ASSERT_EQ(found["newly_fail"].size(), 1);
  EXPECT_EQ(layout(found["newly_fail"][0]), Json({1, 2}));
  EXPECT_EQ(found["newly_fail"][0]["failure"], "oom");
  ASSERT_EQ(found["newly_fit"].size(), 1);
  EXPECT_EQ(layout(found["newly_fit"][0]), Json({2, 4}));
}

TEST(ComparedSweeps, EveryFormatHasTheChanges) {
  for (const char* format : {"text", "md", "html"}) {
    EXPECT_THAT(render(usual_pair(), format), AllOf(HasSubstr("-10.0%"), HasSubstr("within noise"),
                                                    HasSubstr("newly failing"), HasSubstr("mbs4")));
  }
  constexpr std::string_view kKind[] = {"kind"};
  const CsvTable table(render(usual_pair(), "csv"), "the comparison", kKind);
  std::vector<std::string_view> kinds(table.row_count());
  for (std::size_t row = 0; row < kinds.size(); ++row)
    kinds[row] = table.text(row, table.column("kind"));
  EXPECT_THAT(kinds, ElementsAre("winner", "winner", "old_winner", "matched", "matched",
                                 "newly_fails", "newly_fits"));
}

TEST(ComparedSweeps, ScalingEfficiencyIsOfTheWorkDoneWhateverTheMetric) {
  for (const auto& [metric, small, large, batch] :
       {std::tuple("samples_per_second", 100.0, 180.0, 64),
        std::tuple("tokens_per_second_per_device", 100.0, 90.0, 64),
        std::tuple("step_time", 1.8, 1.0, 64), std::tuple("step_time", 0.9, 1.0, 128)}) {
    const Json found =
        only_contrast(compared({{{1, 1, small}}, metric}, {{{1, 1, large}}, metric, 16, batch}));
    EXPECT_NEAR(found["scaling_efficiency"], 0.9, 1e-9) << metric;
  }
}

TEST(ComparedSweeps, AStepTimeAtAnotherBatchIsComparedAsThroughput) {
  const Comparison comparison = compared({{{1, 1, 1}, {2, 1, 2}}, "step_time"},
                                         {{{1, 1, 2}, {2, 1, 8}}, "step_time", 8, 128});
  const Json found = only_contrast(comparison);
  EXPECT_EQ(found["verdict"], "within noise");
  EXPECT_EQ(found["winner_change"]["fraction"], 0);
  EXPECT_NEAR(found["matched"][0]["change"]["fraction"], -0.5, 1e-9);
  EXPECT_THAT(found["notes"].at(0).get<std::string>(), HasSubstr("2 times the work"));
  EXPECT_THAT(find_regressions(comparison, 0.03), IsEmpty());
}

TEST(ComparedSweeps, ARegressionIsALossBeyondTheThresholdOrNoWinner) {
  EXPECT_THAT(find_regressions(usual_pair(), 0.05), ElementsAre(HasSubstr("-10.0%")));
  EXPECT_THAT(find_regressions(usual_pair(), 0.15), IsEmpty());
  EXPECT_THAT(find_regressions(compared({{{1, 1, 5}}}, {{{1, 1, {}}}}), 0.5),
              ElementsAre(HasSubstr("no winner: all out of memory")));
  EXPECT_THROW(find_regressions(compared({{{1, 1, 5}}}, {{{1, 1, 5}}, "ips"}), 0.5), InputError);
}

using ComparedRecords = RecordedSweep;

TEST_F(ComparedRecords, SlowerOwnSettingsAreARegressionThoughTheWinnerIsAsFast) {
  trial(1).purpose = search::Purpose::kBaseline;
  const NamedReport before{"old", report()};
  trial(1).result->score = 125;
  const Comparison slower = compare({before, {"new", report()}});
  EXPECT_EQ(slower.contrasts.at(0).verdict, "within noise");
  EXPECT_THAT(find_regressions(slower, 0.05),
              ElementsAre("your own settings in new are -75.0% against those in old"));
  for (const char* format : {"text", "md", "html"})
    EXPECT_THAT(render(slower, format), AllOf(HasSubstr("Your own settings"), HasSubstr("-75.0%")));
  EXPECT_THAT(render(slower, "csv"), HasSubstr("own_settings,dp1 mp2 pp1 mbs1,500"));
  EXPECT_EQ(only_contrast(slower)["own_change"]["fraction"], -0.75);

  trial(1).result = {.outcome = search::Outcome::kOom};
  EXPECT_THAT(find_regressions(compare({before, {"new", report()}}), 0.05),
              ElementsAre("your own settings in new have no score: oom"));
}

TEST_F(ComparedRecords, ASmallerModelIsNotBetter) {
  trial(1).purpose = search::Purpose::kBaseline;
  trial(1).config = layout(1, 8);
  run.model.num_layers = 8;
  run.defining = {{"command", "train.py --model big --lr 1"}};
  const NamedReport before{"old", report()};
  for (const std::int64_t id : {1, 3, 4, 5}) *trial(id).result->score *= 2;
  const auto verdict = [&] { return contrast_of(before.report, report()).verdict; };

  run.defining = {{"command", "train.py --model big --lr 2"}};
  EXPECT_EQ(verdict(), "better");
  run.model.num_layers = 4;
  EXPECT_EQ(verdict(), "another model");
  EXPECT_THAT(render(compare({before, {"new", report()}}), "text"),
              testing::Not(HasSubstr("better")));
  run.model.num_layers = 8;
  run.defining = {{"command", "train.py --model small --lr 1"}};
  EXPECT_EQ(verdict(), "another model");
}

TEST_F(ComparedRecords, TheProbesCountOfParametersOverrulesNames) {
  trial(4).purpose = search::Purpose::kBaseline;
  const auto with = [&](const std::string& name, double parameters) {
    run.defining = {{"command", "train.py --model " + name}};
    trial(4).result->training.probed = {.samples_per_step = 16, .parameters = parameters};
    return report();
  };
  EXPECT_FALSE(contrast_of(with("a", 1000), with("copy_of_a", 1000)).has_other_model);
  EXPECT_TRUE(contrast_of(with("a", 1000), with("a", 500)).has_other_model);
}

TEST_F(ComparedRecords, SayWhatBecameOfTheOldWinnerAndItsMemory) {
  const Report before = report();
  const auto fate = [&] { return contrast_of(before, report()).old_winner; };
  trial(5).result->score = 707;
  trial(5).result->peak_memory_mib = 3000;
  EXPECT_EQ(fate(),
            "dp2 mp1 pp1 mbs2 no longer wins; its score went from 1,414 to 707 (-50.0%); its "
            "memory went from 2000 MiB to 3000 MiB");
  trial(5).result = {.outcome = search::Outcome::kOom};
  EXPECT_EQ(fate(), "dp2 mp1 pp1 mbs2 now runs out of memory; it used 2000 MiB");
  trials.resize(4);
  EXPECT_EQ(fate(), "dp2 mp1 pp1 mbs2 was not measured again");
}

TEST_F(ComparedRecords, DifferByTheKeysOfTheirFilesAndShowNoCredential) {
  const auto with = [&](int number) {
    run.defining = {{"command", "train.py"}};
    run.spec_json =
        fmt::format(R"({{"model_cfg": {{"num_layers": {}}}, "task_limit": 9}})", number);
    run.argument_files["a.yaml"] = fmt::format("adam:\n  lr: {0}\nhub_token: secret-{0}\n", number);
    run.settings_files["job.toml"] = fmt::format("[training]\nwarmup = {}  # steps\n", number);
    run.environment["NCCL_NCHANNELS"] = std::to_string(number);
    return NamedReport{std::to_string(number), report()};
  };
  EXPECT_THAT(compare({with(1), with(2)}).contrasts.at(0).differences,
              ElementsAre(FieldsAre("spec", "model_cfg.num_layers", "1", "2"),
                          FieldsAre("file", "a.yaml: adam.lr", "1", "2"),
                          FieldsAre("file", "job.toml: training.warmup", "1", "2"),
                          FieldsAre("environment", "NCCL_NCHANNELS", "1", "2")));
}

}  // namespace
}  // namespace partune::tuner

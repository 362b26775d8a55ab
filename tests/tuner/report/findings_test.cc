// What a report concludes from a record.
#include "tests/tuner/report/recorded_sweep.h"
#include "tuner/report/breakdown.h"
#include "tuner/report/caveats.h"
#include "tuner/report/gain.h"
#include "tuner/report/html_data.h"
#include "tuner/report/wording.h"

namespace partune::tuner {
namespace {

using search::Direction;
using search::Outcome;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

using ReportFindings = RecordedSweep;

TEST_F(ReportFindings, EffectsCompareLikeWithLike) {
  const Json effects = json()["effects"];
  EXPECT_EQ(effects.size(), 3);
  EXPECT_TRUE(effects.contains("dp_degree") && effects.contains("micro_batch_size"));
  const Json& one = effects["mp_degree"].at(0);
  const Json& two = effects["mp_degree"].at(1);
  EXPECT_EQ(Json({one["succeeded"], one["out_of_memory"], two["failed_otherwise"], two["pairs"]}),
            Json({2, 1, 1, 1}));
  EXPECT_NEAR(two["best_change"], 1000.0 / 1414 - 1, 1e-9);
  EXPECT_NEAR(two["paired_change"], -0.5, 1e-9);
}

TEST_F(ReportFindings, TokensAndMfuFollowTheMetricsNameOrTheClock) {
  struct Case {
    const char* metric;
    Direction direction;
    double score;
    std::optional<double> step_s;
    bool is_known;
  };
  run.model = {.global_batch_size = 16,
               .num_layers = 4,
               .hidden_size = 512,
               .vocab_size = 1000,
               .seq_length = 1024};
  run.hardware.peak_tflops = 1;
  constexpr double kFlops = 6.0 * (4 * 12 * 512 * 512 + 512 * 1000) + 12 * 4 * 512 * 1024;
  for (const Case& each : std::vector<Case>{
           {"tokens_per_sec", Direction::kMaximize, 4096, {}, true},
           {"tokens/s/gpu", Direction::kMaximize, 2048, {}, true},
           {"interval_samples_per_second", Direction::kMaximize, 4, {}, true},
           {"elapsed time per iteration (ms)", Direction::kMinimize, 4000, {}, true},
           {"tps", Direction::kMaximize, 2048, 4.1, true},  // for each GPU, as the clock shows
           {"tps", Direction::kMaximize, 2048, {}, false},
           {"step_time", Direction::kMinimize, 4, 0.1, false}}) {
    SCOPED_TRACE(each.metric);
    run.metric_name = each.metric;
    run.goal.direction = each.direction;
    for (const std::int64_t id : {1, 3, 4, 5}) {
      trial(id).result->score = each.score;
      trial(id).result->step_s = each.step_s;
    }
    const Json best = json()["best"];
    if (each.is_known) {
      EXPECT_NEAR(best["tokens_per_s"], 4096, 1e-6);
      EXPECT_NEAR(best["mfu"], 4096 * kFlops / 2e12, 1e-9);
    } else {
      EXPECT_TRUE(best["tokens_per_s"].is_null() && best["mfu"].is_null());
    }
  }
}

TEST_F(ReportFindings, TheGainIsUnconfirmedUntilTheUsersSettingsRanTwice) {
  trial(1).purpose = search::Purpose::kBaseline;
  EXPECT_THAT(describe_gain(report()), StartsWith("2.83x faster than your command (unconfirmed"));
  add(2, 1).purpose = search::Purpose::kRunOff;
  expect_said("2.83x faster than your command (2.");
  EXPECT_NEAR(json()["best"]["gain"]["lead"], 1414.0 / 500 - 1, 1e-6);
  EXPECT_EQ(json()["baseline"]["id"], 1);
}

TEST_F(ReportFindings, ThereIsNoGainOverSettingsThatWinOrFail) {
  for (const auto& [id, words] : {std::pair(5, "Your settings are already the best found"),
                                  std::pair(6, "Your settings ran out of memory"),
                                  std::pair(2, "Your settings ended in error")}) {
    trial(id).purpose = search::Purpose::kBaseline;
    expect_said(words);
    trial(id).purpose = search::Purpose::kSearch;
  }
}

TEST_F(ReportFindings, AFasterCandidateThatLeavesNoBufferIsNamed) {
  run.goal.memory_limit_mib = 1500;
  EXPECT_EQ(json()["best"]["id"], 4);
  expect_said("dp2 mp1 pp1 mbs2 scored 41.4% better, but it used 2000 MiB");
}

TEST_F(ReportFindings, ACrashOnARepeatIsNotBlamedOnMemory) {
  add(1, 2).result = {.outcome = Outcome::kError};
  EXPECT_THAT(faster_losers(report()),
              ElementsAre(HasSubstr(
                  "41.4% better, but it ended in error when it was run again (trial 7)")));
}

TEST_F(ReportFindings, ARivalWithoutAScoreIsNamedUnlessItCannotRun) {
  trial(3).result = {.outcome = Outcome::kHang};
  EXPECT_THAT(unmeasured_rivals(report()),
              ElementsAre(StartsWith("dp1 mp2 pp1 mbs2 ended in error"),
                          StartsWith("dp1 mp2 pp1 mbs4 ended in hang")));
}

TEST_F(ReportFindings, AFasterCandidateWhoseLossIsWrongCannotWin) {
  for (const std::int64_t id : {1, 3, 4, 5}) {
    for (int step = 1; step <= 10; ++step)
      trial(id).result->loss.push_back({step, id == 5 ? 0 : 10 - 0.5 * step});
  }
  expect_said("dp2 mp1 pp1 mbs2 is faster but cannot win: its loss is zero");
  EXPECT_THAT(render_text(report()), HasSubstr("Loss at the same steps"));
  EXPECT_EQ(json()["trials"][4]["loss"].size(), 10);
}

TEST_F(ReportFindings, ALimitThatEndedTheSearchIsAWarning) {
  EXPECT_THAT(caveats(report()), IsEmpty());
  pruned[0].rule = "task_limit";
  EXPECT_THAT(caveats(report()),
              ElementsAre(HasSubstr("because of task_limit, with 1 candidate untried")));
}

TEST_F(ReportFindings, ASweepThatDidNotFinishHasNoWinnerYet) {
  for (const auto& [ending, words] :
       {std::pair("", "was killed before it finished"),
        std::pair("interrupted", "was interrupted before it finished"),
        std::pair("failed", "This sweep gave up")}) {
    run.ending = ending;
    expect_said(words);
    expect_said("Best so far");
  }
}

TEST_F(ReportFindings, ALimitIsShownWithTheWinnersFigureOrTheClosestCandidate) {
  for (const auto& [id, p99] : {std::pair(1, 400), {3, 350}, {4, 500}, {5, 900}})
    trial(id).result->figures["p99"] = {1, 1.0 * p99};
  run.goal.requirements = {*search::Requirement::parse("p99 <= 360")};
  EXPECT_THAT(render_text(report()), HasSubstr("it keeps p99 <= 360 (it reached 350)"));
  EXPECT_EQ(json()["best"]["limits"].at(0)["value"], 350);
  EXPECT_EQ(page_summary(report())["tiles"][1]["value"], "350");

  run.goal.requirements = {*search::Requirement::parse("p99 <= 300")};
  expect_said("dp1 mp2 pp1 mbs4 (trial 3), which breaks p99 ");
  EXPECT_EQ(json()["closest"]["id"], 3);
  EXPECT_THAT(render_csv(report()),
              HasSubstr("the closest: it breaks p99 <= 300 (it reached 350)"));
  EXPECT_THAT(render_text(report()), testing::Not(HasSubstr("winner")));
}

TEST_F(ReportFindings, BesideTheUsersSettingsOnlyWhatVariesIsShown) {
  trial(1).purpose = search::Purpose::kBaseline;
  run.script = "src/sft.py";
  run.working_dir = "/home/ann/llama";
  EXPECT_THAT(render_text(report()), HasSubstr("Winner: dp2 mp1 mbs2 (trial 5)"));
  expect_said("with your settings over 1");
  expect_said("dp1 mp2 pp1 mbs1");
  EXPECT_THAT(render_html(report()), HasSubstr("<h1>sft.py in llama</h1>"));
  EXPECT_THAT(render_markdown(report()), StartsWith("# sft.py in llama"));
}

TEST_F(ReportFindings, FlagsArePutIntoWordsAndACrashAtExitIsAWarning) {
  trial(4).evidence.flags = {storage::Flag::kScoreTight, storage::Flag::kFailedAtExit};
  EXPECT_EQ(describe_result(trial(4)), "1,000, 1000 MiB, a worker crashed at exit");
  expect_said("a worker crashed after its last step in trial 4");
  EXPECT_THAT(render_html(report()), testing::Not(HasSubstr("score_tight")));
}

TEST_F(ReportFindings, AnOfferAndTheRehearsalAreInEveryFormat) {
  trial(1).purpose = search::Purpose::kBaseline;
  for (const std::int64_t id : {1, 3, 4, 5}) {
    const double samples = id == 5 ? 64 : 16;
    trial(id).result->training.probed = {.samples_per_step = samples,
                                         .samples = {{1, samples}, {2, samples}, {3, samples}}};
  }
  const search::Config winner = report().winner()->config;
  storage::Trial& rehearsal = add(1, 1);
  rehearsal.config = winner;
  rehearsal.purpose = search::Purpose::kRehearsal;
  rehearsal.result->training.phases = {.evaluation = true};
  for (const char* format : {"text", "md", "html", "csv", "json"}) {
    EXPECT_THAT(render(report(), format),
                testing::AllOf(HasSubstr("a step has 64 samples, not 16"),
                               HasSubstr("train.py --mp 1 --mbs 2"), HasSubstr("an evaluation"),
                               HasSubstr("the end of the job")))
        << format;
  }
}

TEST_F(ReportFindings, AnUnfinishedSweepCountsWhatItHasNotTriedYet) {
  run.ending = "interrupted";
  run.candidate_count = 10;
  trial(6).result = {.outcome = Outcome::kInterrupted};
  expect_said("the search has not come to them yet");
  expect_said("was interrupted, and runs again");
  EXPECT_EQ(json()["untried"], 3);
  Report made = report();
  made.lists_not_run = true;
  made.pruned.clear();
  EXPECT_THAT(render_text(made), HasSubstr("The search has not come to 3 candidates yet"));
}

TEST_F(ReportFindings, OnlyARunningSweepHasARunningTrial) {
  run.ending = "";
  trial(6).result.reset();
  Report made = report();
  EXPECT_EQ(made.outcome_name(made.trial(6)), "interrupted");
  made.state = kStillRunning;
  made.read_unix_s = trial(6).started_unix_s + 75;
  EXPECT_EQ(made.outcome_name(made.trial(6)), "running");
  EXPECT_THAT(render_markdown(made), HasSubstr("Trial 6 had been running for 1 min 15 s"));
}

TEST_F(ReportFindings, WithoutASuccessThereIsNoWinner) {
  for (storage::Trial& each : trials) each.result = {.outcome = Outcome::kOom};
  expect_said("No trial succeeded");
  EXPECT_EQ(json()["best"], nullptr);
}

TEST_F(ReportFindings, TimeAndMemoryAreSplitOnlyWithTheSizesOfTheModel) {
  run.metric_name = "samples/s";
  EXPECT_EQ(json()["estimated_split"], nullptr);
  run.model = {.global_batch_size = 16,
               .num_layers = 4,
               .hidden_size = 1024,
               .num_attention_heads = 16,
               .vocab_size = 32000,
               .seq_length = 1024};
  const std::vector<Breakdown> split = estimate_breakdowns(report());
  ASSERT_EQ(split.size(), 2);
  EXPECT_NEAR(split[0].step.total_s(), 16.0 / 1414, 1e-9);
  EXPECT_NEAR(split[0].memory.value().total_mib(), 2000, 1e-6);
  EXPECT_NEAR(split[1].step.total_s(), 16.0 / 1000, 1e-9);
  expect_said("Where the time and memory go (an estimate)");
}

}  // namespace
}  // namespace partune::tuner

#include "search/strategy/grid.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>

namespace partune::search {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Result ok(double memory_mib = 100) {
  return {.outcome = Outcome::kOk, .score = 1, .peak_memory_mib = memory_mib};
}
Result oom() { return {.outcome = Outcome::kOom, .device_oom = true}; }

Problem over(Dim dim, const std::vector<int>& values, Config base = {}) {
  Problem problem;
  for (const int value : values) problem.candidates.push_back(base.set(dim, value));
  return problem;
}

struct Walk {
  History history;
  std::vector<std::string> rules;

  std::vector<int> tried(Dim dim) const {
    std::vector<int> values;
    for (const Observation& trial : history) values.push_back(trial.config[dim]);
    return values;
  }
};

Walk walk(const Problem& problem, const std::function<Result(const Config&)>& run,
          History history = {}) {
  Walk seen{std::move(history)};
  const auto grid = make_grid(problem);
  while (true) {
    const Decision decision = grid->next(seen.history, {});
    for (const RuledOut& pruned : decision.ruled_out) seen.rules.push_back(pruned.rule);
    if (decision.action != Decision::Action::kRun) return seen;
    seen.history.push_back(
        {std::ssize(seen.history) + 1, decision.config, Purpose::kSearch, run(decision.config)});
  }
}

Walk walk(const Problem& problem, const Result& every_result) {
  return walk(problem, [&](const Config&) { return every_result; });
}

TEST(Grid, MicroBatchRules) {
  EXPECT_THAT(walk(over(Dim::kMicroBatch, {4, 2, 1}), ok()).rules, ElementsAre("H2a", "H2a"));
  EXPECT_THAT(walk(over(Dim::kMicroBatch, {1, 2, 4}), oom()).rules, ElementsAre("H2b", "H2b"));
  EXPECT_THAT(walk(over(Dim::kMicroBatch, {1, 2, 4}), ok()).rules, IsEmpty());
  EXPECT_THAT(walk(over(Dim::kMicroBatch, {4, 2, 1}), oom()).rules, IsEmpty());
}

TEST(Grid, VppStageAndRecomputeRules) {
  const Config sharded = Config().set(Dim::kSharding, 2);
  const Config recomputing = Config().set(Dim::kRecompute, 1);
  EXPECT_THAT(walk(over(Dim::kVpp, {2, 1}), oom()).rules, ElementsAre("H1"));
  EXPECT_THAT(walk(over(Dim::kStage, {1, 2}, sharded), ok()).rules, ElementsAre("H3a"));
  EXPECT_THAT(walk(over(Dim::kStage, {3, 2}, sharded), oom()).rules, ElementsAre("H3b"));
  EXPECT_THAT(walk(over(Dim::kRecompute, {0, 1}), ok()).rules, ElementsAre("H4a"));
  EXPECT_THAT(walk(over(Dim::kGranularity, {kFull, kCoreAttention}, recomputing), oom()).rules,
              ElementsAre("H4b"));
}

TEST(Grid, RefinedAndCustomRules) {
  Problem refined;
  refined.options.refined_operators = {"flash_attn"};
  for (const std::int64_t count : {0, 1, 2}) {
    refined.candidates.push_back(Config().set(Dim::kRecompute, 1).set("flash_attn", count));
  }
  EXPECT_THAT(walk(refined, oom()).rules, ElementsAre("H6c", "H6c"));
  std::ranges::reverse(refined.candidates);
  EXPECT_THAT(walk(refined, ok()).rules, ElementsAre("H6b", "H6b"));

  Problem custom;
  custom.candidates = {Config().set("fuse", true), Config().set("fuse", false)};
  EXPECT_THAT(walk(custom, ok()).rules, IsEmpty());
  custom.options.ordered_dimensions = {{"fuse", {true, false}}};
  EXPECT_THAT(walk(custom, ok()).rules, ElementsAre("H7"));
}

TEST(Grid, APrunedCandidatePrunesInTurn) {
  Problem problem;
  problem.candidates = {Config().set(Dim::kMicroBatch, 1).set(Dim::kRecompute, 1),
                        Config().set(Dim::kMicroBatch, 2).set(Dim::kRecompute, 1),
                        Config().set(Dim::kMicroBatch, 2).set(Dim::kRecompute, 0)};
  EXPECT_THAT(walk(problem, oom()).rules, ElementsAre("H2b", "H4b"));
}

TEST(Grid, OnlyTheDevicesOwnOomPrunes) {
  const Problem problem = over(Dim::kMicroBatch, {1, 2});
  for (const Outcome outcome : {Outcome::kOom, Outcome::kError, Outcome::kCommError}) {
    EXPECT_THAT(walk(problem, Result{.outcome = outcome}).rules, IsEmpty());
  }
}

TEST(Grid, ASuccessOverTheMemoryLimitPrunesNothing) {
  Problem problem = over(Dim::kMicroBatch, {4, 2, 1});
  problem.goal.memory_limit_mib = 300;
  const Walk seen = walk(problem, [](const Config& c) { return ok(100 * c[Dim::kMicroBatch]); });
  EXPECT_THAT(seen.tried(Dim::kMicroBatch), ElementsAre(4, 2));
}

TEST(Grid, PriorsRunInTheOrderWritten) {
  Problem problem = over(Dim::kMp, {1, 2, 16, 4});
  problem.options.schedule_prior = {Pattern("mp4"), Pattern("mp16")};
  EXPECT_THAT(walk(problem, ok()).tried(Dim::kMp), ElementsAre(4, 16, 1, 2));
}

Problem baseline_problem() {
  Problem problem;
  problem.options.need_baseline = true;
  for (const int mp : {1, 2, 4}) {
    for (const int mbs : {1, 2}) {
      problem.candidates.push_back(Config().set(Dim::kMp, mp).set(Dim::kMicroBatch, mbs));
    }
  }
  return problem;
}

TEST(Grid, TurnsToLargeBatchesAfterTheBaseline) {
  const Walk seen = walk(baseline_problem(), ok());
  EXPECT_THAT(seen.tried(Dim::kMp), ElementsAre(4, 4, 2, 1));
  EXPECT_THAT(seen.tried(Dim::kMicroBatch), ElementsAre(1, 2, 2, 2));
}

TEST(Grid, ResumesFromAnyPrefixOfItsHistory) {
  const Problem problem = baseline_problem();
  const auto run = [](const Config& c) { return c[Dim::kMicroBatch] < c[Dim::kMp] ? ok() : oom(); };
  const Walk whole = walk(problem, run);
  for (auto end = whole.history.begin(); end != whole.history.end(); ++end) {
    const Walk resumed = walk(problem, run, History(whole.history.begin(), end));
    EXPECT_EQ(resumed.tried(Dim::kMp), whole.tried(Dim::kMp));
    EXPECT_EQ(resumed.tried(Dim::kMicroBatch), whole.tried(Dim::kMicroBatch));
    EXPECT_EQ(resumed.rules, whole.rules);
  }
}

TEST(Grid, PassesOverRunningTrialsAndLearnsWhenTheyEnd) {
  const Problem problem = over(Dim::kMicroBatch, {1, 2, 4});
  const auto grid = make_grid(problem);
  History history{{1, problem.candidates[0]}};
  EXPECT_EQ(grid->next(history, {}).config, problem.candidates[1]);
  history.push_back({2, problem.candidates[1]});
  history[0].result = oom();
  const Decision decision = grid->next(history, {});
  EXPECT_EQ(decision.action, Decision::Action::kWait);
  EXPECT_EQ(decision.ruled_out.size(), 1);
}

}  // namespace
}  // namespace partune::search

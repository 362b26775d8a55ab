#include "tuner/report/check.h"

#include "tests/tuner/report/recorded_sweep.h"
#include "tuner/text/errors.h"

namespace partune::tuner {
namespace {

using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

// The user's own settings scored 500 three times, and the winner 1,414.
class CheckedCommand : public RecordedSweep {
 protected:
  CheckedCommand() {
    trial(1).purpose = search::Purpose::kBaseline;
    for (int count = 0; count < 2; ++count) add(2, 1).purpose = search::Purpose::kRunOff;
    earlier = {"old.db", report()};
  }

  Report today(const std::vector<double>& scores, int mp = 2, int mbs = 1) {
    trials.clear();
    for (const double score : scores) add(mp, mbs).result->score = score;
    trial(1).purpose = search::Purpose::kBaseline;
    return report();
  }

  Check check(double threshold = 0.05) const { return {earlier, false, threshold}; }
  std::string said(const Report& made) const { return to_text(check().judge(made).outline); }

  NamedReport earlier;
};

TEST_F(CheckedCommand, FailsOnlyBeyondBothTheNoiseAndTheThreshold) {
  EXPECT_TRUE(check().judge(today({500, 501})).has_passed);
  EXPECT_TRUE(check().judge(today({1500, 1501})).has_passed);
  EXPECT_FALSE(check().judge(today({400, 401, 400})).has_passed);
  EXPECT_TRUE(check(0.25).judge(today({400, 401, 400})).has_passed);
  EXPECT_THAT(said(today({400, 400, 400})), StartsWith("Failed: your command is 0.80x as fast"));
  EXPECT_THAT(said(today({360, 460, 560})), HasSubstr("within the noise"));
}

TEST_F(CheckedCommand, IsNeitherFailedByOneOddTrialNorExcusedByANoisyBaseline) {
  EXPECT_THAT(said(today({500, 500, 300})), StartsWith("Passed: your command is 1.00x"));
  earlier.report = today({150, 500});
  EXPECT_FALSE(check().judge(today({50, 50, 50})).has_passed);
}

TEST_F(CheckedCommand, ShowsOnlyTheWordsOfALongCommandThatChanged) {
  const std::string start = "python train.py --model_name_or_path models/llama --output_dir out";
  earlier.report.run.defining = {{"command", start + " --workers 4 --seed 1"}};
  run.defining = {{"command", start + " --workers 1 --seed 1"}};
  EXPECT_THAT(said(today({500, 500})),
              HasSubstr("command  ... --workers 4 ...  ... --workers 1 ..."));
}

TEST_F(CheckedCommand, RunsTwiceAndOnceMoreIfItMayBeTooSlow) {
  EXPECT_TRUE(check().needs_another_trial(today({1500})));
  EXPECT_FALSE(check().needs_another_trial(today({600, 600})));
  EXPECT_TRUE(check().needs_another_trial(today({400, 400})));
  EXPECT_FALSE(check().needs_another_trial(today({400, 400, 400})));
}

TEST_F(CheckedCommand, AllowsForOtherLoadButNoFurther) {
  const auto passes_on_a_busy_host = [&](double score) {
    today({score, score, score});
    for (storage::Trial& each : trials) each.result->host_load.delay_share = 0.3;
    return check().judge(report()).has_passed;
  };
  EXPECT_TRUE(passes_on_a_busy_host(400));
  EXPECT_FALSE(passes_on_a_busy_host(250));
}

TEST_F(CheckedCommand, FailsIfAnyTrialRunsOutOfMemory) {
  today({500, 500});
  trial(2).result = {.outcome = search::Outcome::kOom};
  EXPECT_FALSE(check().needs_another_trial(report()));
  EXPECT_FALSE(check().judge(report()).has_passed);
  EXPECT_THAT(said(report()), StartsWith("Failed: your command no longer fits"));
}

TEST_F(CheckedCommand, CanBeHeldAgainstTheWinnerThatItHasAdopted) {
  const Report slowed = today({700, 700, 700}, 1, 2);
  EXPECT_TRUE(check().judge(slowed).has_passed);
  EXPECT_THAT(said(slowed), HasSubstr("pass --against winner"));
  EXPECT_FALSE(Check(earlier, true, 0.05).judge(slowed).has_passed);
}

TEST_F(CheckedCommand, NeedsAnEarlierScoreInTheSameMetric) {
  EXPECT_THAT([&] { check().require_metric("step_time"); },
              ThrowsMessage<InputError>(HasSubstr("old.db has scores in ips")));
  trial(1).purpose = search::Purpose::kSearch;
  earlier.report = report();
  EXPECT_THAT([&] { check(); }, ThrowsMessage<InputError>(HasSubstr("--against winner")));
}

}  // namespace
}  // namespace partune::tuner

#include "tuner/sweep/consequences.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace partune::tuner {
namespace {

using search::Cause;
using search::Outcome;
using search::Purpose;
using testing::_;
using testing::FieldsAre;
using testing::HasSubstr;

class TrialsEnd : public testing::Test {
 protected:
  // Puts a trial on the board as the loop does. One after a trial that was set aside is its retry.
  Consequences after(search::Result result, Purpose purpose = Purpose::kSearch) {
    storage::Trial trial{
        .id = std::ssize(board.trials()) + 1, .run_id = run_id, .purpose = purpose};
    if (trial.id > 1 && board.trials().back().set_aside) trial.retry_of = trial.id - 1;
    board.add(trial);
    trial.result = std::move(result);
    trial.evidence.line = "the deciding line";
    Consequences next = consequences_of(trial, board, findings, may_give_up);
    trial.set_aside = next.is_set_aside;
    board.finish(trial);
    return next;
  }

  const search::Result works{.outcome = Outcome::kOk, .score = 5};
  const testing::Matcher<Consequences> stands = FieldsAre(false, "", "");
  const testing::Matcher<Consequences> runs_again = FieldsAre(true, "", "");
  Scoreboard board{{.metric_name = "ips"}, {}};
  Findings findings;
  bool may_give_up = true;
  std::int64_t run_id = 1;
};

TEST_F(TrialsEnd, WhatIsTheCandidatesOwnStands) {
  for (const Outcome outcome : {Outcome::kOom, Outcome::kError, Outcome::kNan, Outcome::kHang})
    EXPECT_THAT(after({.outcome = outcome}), stands);
  EXPECT_THAT(after(works), stands);
}

TEST_F(TrialsEnd, ACommErrorRunsAgainTwice) {
  EXPECT_THAT(after({.outcome = Outcome::kCommError}), runs_again);
  EXPECT_THAT(after({.outcome = Outcome::kCommError}), runs_again);
  EXPECT_THAT(after({.outcome = Outcome::kCommError}), stands);
}

TEST_F(TrialsEnd, TheThirdInterruptionWithinARunHaltsTheSweep) {
  const search::Result interrupted{.outcome = Outcome::kInterrupted};
  EXPECT_THAT(after(interrupted), runs_again);
  EXPECT_THAT(after(interrupted), runs_again);
  ++run_id;
  EXPECT_THAT(after(interrupted), runs_again);
  EXPECT_THAT(after(interrupted), runs_again);
  EXPECT_THAT(after(interrupted), FieldsAre(true, "interrupted", HasSubstr("3 times in a row")));
}

TEST_F(TrialsEnd, AFullDiskHaltsTheSweepEvenUnderTheUsersOwnCommand) {
  EXPECT_THAT(after({.outcome = Outcome::kError, .cause = Cause::kDiskFull}, Purpose::kBaseline),
              FieldsAre(true, "interrupted", HasSubstr("some space:\n  the deciding line")));
}

TEST_F(TrialsEnd, AFailureOfTheUsersOwnCommandEndsTheSweep) {
  EXPECT_THAT(after({.outcome = Outcome::kError}, Purpose::kBaseline),
              FieldsAre(true, "failed", HasSubstr("your own command failed")));
}

TEST_F(TrialsEnd, SoDoesASettingOfTheirsThatTheFrameworkRefuses) {
  EXPECT_THAT(after({.outcome = Outcome::kInvalidConfig}, Purpose::kBaseline),
              FieldsAre(true, "failed", HasSubstr("your own command failed")));
}

TEST_F(TrialsEnd, NotIfTheUserWantsToKeepGoing) {
  may_give_up = false;
  EXPECT_THAT(after({.outcome = Outcome::kError}, Purpose::kBaseline), stands);
}

TEST_F(TrialsEnd, NorOnceAnyTrialHasWorked) {
  after(works);
  EXPECT_THAT(after({.outcome = Outcome::kError}, Purpose::kBaseline), stands);
}

TEST_F(TrialsEnd, AMissingMetricGetsItsLongerTryBeforeTheSweepGivesUp) {
  const std::vector<std::string> names{"samples/s"};
  findings = {.deserves_longer_try = true, .metric_names_seen = names};
  EXPECT_THAT(after({.outcome = Outcome::kNoMetric}, Purpose::kBaseline), runs_again);
  findings.deserves_longer_try = false;
  EXPECT_THAT(after({.outcome = Outcome::kNoMetric}, Purpose::kRetry),
              FieldsAre(true, "failed", HasSubstr("The names seen were: samples/s")));
}

TEST_F(TrialsEnd, ARequiredFigureThatIsNeverLoggedEndsTheSweep) {
  board.run.goal.requirements = {search::Requirement::parse("dropped < 3").value()};
  EXPECT_THAT(after(works), FieldsAre(true, "failed", HasSubstr("never logged dropped")));
}

TEST_F(TrialsEnd, ASettingThatDidNotArriveBlamesTheBaselineOrTheScript) {
  const search::Result mismatch{.outcome = Outcome::kInvalidConfig,
                                .cause = Cause::kSettingMismatch};
  EXPECT_THAT(after(mismatch, Purpose::kBaseline),
              FieldsAre(true, "failed", HasSubstr("than partune read from it")));
  after(works);
  EXPECT_THAT(after(mismatch), FieldsAre(true, "failed", HasSubstr("trial 3 did not run the")));
}

TEST_F(TrialsEnd, OnlyATrialWithAScoreIsRefusedForEchoingNothing) {
  findings.unechoed = "the log shows none";
  EXPECT_THAT(after({.outcome = Outcome::kOom}), stands);
  EXPECT_THAT(after(works), FieldsAre(true, "failed", "in trial 2, the log shows none"));
}

TEST_F(TrialsEnd, AFaultyHostComesBeforeEveryOtherEndingAndSpoilsNoSoundTrial) {
  findings.faulty_host = {"node7", {1, 2, 3}};
  EXPECT_THAT(after({.outcome = Outcome::kError}, Purpose::kBaseline),
              FieldsAre(true, "interrupted", HasSubstr("3 trials in a row failed first on node7")));
  EXPECT_THAT(after(works), FieldsAre(false, "interrupted", _));
}

}  // namespace
}  // namespace partune::tuner

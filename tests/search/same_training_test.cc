#include "search/strategy/same_training.h"

#include <gmock/gmock.h>

#include <random>

#include "search/strategy/eligibility.h"

namespace partune::search {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Curve level_curve(double value) {
  Curve curve;
  for (std::int64_t step = 1; step <= 8; ++step) curve.push_back({step, value});
  return curve;
}

Result probed_result(double score = 100) {
  return {.outcome = Outcome::kOk,
          .score = score,
          .training = {.probed = Probed{.samples_per_step = 16,
                                        .micro_batch = 2,
                                        .precision = "float32",
                                        .is_random = false,
                                        .samples = level_curve(16),
                                        .learning_rate = level_curve(0.01),
                                        .data = level_curve(500),
                                        .loss = level_curve(2),
                                        .mean_loss = level_curve(0.25),
                                        .norm = level_curve(1)}}};
}

class SameTraining : public testing::Test {
 protected:
  std::vector<std::string_view> differences() const {
    std::vector<const Result*> runs{&own_};
    if (rerun_) runs.push_back(&*rerun_);
    std::vector<std::string_view> names;
    for (const TrainingChange& each : differences_from(runs, other_, /*compares_curves=*/true))
      names.push_back(kDifferenceNames[each.kind]);
    return names;
  }

  Result own_ = probed_result();
  Result other_ = probed_result();
  std::optional<Result> rerun_;
  Probed& seen_ = *other_.training.probed;
};

TEST_F(SameTraining, AJumpAtTheEndOfALookAheadLeavesTheScheduleInDoubt) {
  Probed& own = *own_.training.probed;
  own.passes = 4;
  own.sets_rate_per_pass = true;
  own.rates_ahead = seen_.rates_ahead = level_curve(0.01);
  own.rates_ahead.back().value = 0.001;
  EXPECT_THAT(differences(), ElementsAre("schedule"));
  own.rates_ahead.push_back({9, 0.001});
  seen_.rates_ahead.push_back({9, 0.001});
  EXPECT_THAT(differences(), IsEmpty());
}

TEST_F(SameTraining, AnotherBatchExplainsAllElse) {
  EXPECT_THAT(differences(), IsEmpty());
  seen_.samples = level_curve(32);
  seen_.norm = level_curve(0.5);
  EXPECT_THAT(differences(), ElementsAre("batch"));
}

TEST_F(SameTraining, PackedRowsWithTheSameTokensAreTheSameBatch) {
  own_.training.probed->tokens = seen_.tokens = level_curve(900);
  seen_.samples = level_curve(1);
  EXPECT_THAT(differences(), IsEmpty());
}

TEST_F(SameTraining, TheLimitIsTightOnlyForTheSameDataWithoutDropout) {
  seen_.norm = level_curve(1.03);
  EXPECT_THAT(differences(), ElementsAre("gradient"));
  seen_.is_random = true;
  EXPECT_THAT(differences(), IsEmpty());
  seen_.norm = level_curve(1.3);
  EXPECT_THAT(differences(), ElementsAre("gradient"));
}

TEST_F(SameTraining, ARerunWidensTheLimit) {
  seen_.norm = level_curve(1.03);
  rerun_ = probed_result();
  rerun_->training.probed->norm = level_curve(0.98);
  EXPECT_THAT(differences(), IsEmpty());
}

TEST_F(SameTraining, TheLossMayBeDividedByTheAccumulationOrNot) {
  seen_.loss = level_curve(0.5);
  EXPECT_THAT(differences(), IsEmpty());
  seen_.mean_loss = level_curve(0.5);
  EXPECT_THAT(differences(), ElementsAre("loss"));
}

TEST_F(SameTraining, BatchNormMattersOnlyAtAnotherMicroBatch) {
  own_.training.probed->has_batch_norm = true;
  EXPECT_THAT(differences(), IsEmpty());
  seen_.micro_batch = 8;
  EXPECT_THAT(differences(), ElementsAre("batch_norm"));
}

TEST_F(SameTraining, ALogAloneShowsLengthsRatesAndDroppedBatches) {
  own_.training = {.planned_steps = 100, .logged_learning_rate = level_curve(0.01)};
  other_.training = {
      .planned_steps = 60, .dropped_batches = 2, .logged_learning_rate = level_curve(0.04)};
  EXPECT_THAT(differences(), ElementsAre("dropped_batches", "length", "learning_rate"));
}

TEST_F(SameTraining, NoisyCurvesOfOneTrainingSeldomDiffer) {
  std::mt19937 engine(1);
  std::normal_distribution<double> noise(1, 0.2);
  seen_.is_random = true;
  int barred = 0;
  for (int turn = 0; turn < 1000; ++turn) {
    for (Probed* each : {&*own_.training.probed, &seen_}) {
      for (CurvePoint& point : each->norm) point.value = noise(engine);
    }
    barred += !differences().empty();
  }
  EXPECT_LE(barred, 10);
}

class Eligibility : public testing::Test {
 protected:
  Eligibility() {
    add(1, probed_result(100), Purpose::kBaseline);
    add(2, probed_result(200), Purpose::kSearch);
    add(4, probed_result(400), Purpose::kSearch);
  }
  void add(int micro_batch, const Result& result, Purpose purpose) {
    history_.push_back(
        {std::ssize(history_) + 1, Config().set(Dim::kMicroBatch, micro_batch), purpose, result});
  }
  void rehearse(std::size_t at, Outcome outcome, double model_bytes = 1e6) {
    history_[at].rehearsal = std::make_shared<Result>(
        Result{.outcome = outcome,
               .training = {.phases = Phases{.longest_sample = true,
                                             .evaluation = true,
                                             .end = true,
                                             .saved_bytes = {{"out/*.pt", model_bytes}}}}});
  }
  Ranking rank() const { return rank_candidates(history_, goal_); }
  int winner() const { return rank().standings.front().config[Dim::kMicroBatch]; }
  int next_rehearsed() const {
    const std::optional<Decision> due = due_rehearsal(rank());
    return due ? due->config[Dim::kMicroBatch] : 0;
  }

  History history_;
  Goal goal_;
};

TEST_F(Eligibility, TheNextCandidateIsRehearsedWhenTheLeaderFails) {
  EXPECT_EQ(next_rehearsed(), 4);
  rehearse(2, Outcome::kOom);
  EXPECT_EQ(next_rehearsed(), 1);
  rehearse(0, Outcome::kOk);
  EXPECT_EQ(next_rehearsed(), 2);
  rehearse(1, Outcome::kOk);
  EXPECT_EQ(next_rehearsed(), 0);
  EXPECT_EQ(winner(), 2);
}

TEST_F(Eligibility, AFailureThatTheUsersCommandSharesBarsNobody) {
  rehearse(2, Outcome::kError);
  rehearse(0, Outcome::kError);
  EXPECT_EQ(winner(), 4);
}

TEST_F(Eligibility, AFailureBarsUntilTheUsersCommandIsSeenToShareIt) {
  rehearse(2, Outcome::kError);
  EXPECT_EQ(winner(), 2);
}

TEST_F(Eligibility, ARehearsalThatReachedNoEndNeedsNoneToCompareWith) {
  history_[2].rehearsal =
      std::make_shared<Result>(Result{.outcome = Outcome::kOk, .training = {.phases = Phases{}}});
  EXPECT_EQ(next_rehearsed(), 0);
}

TEST_F(Eligibility, AModelWithoutWeightsIsNotSaved) {
  rehearse(0, Outcome::kOk);
  rehearse(2, Outcome::kOk, 900);
  EXPECT_EQ(winner(), 2);
}

TEST_F(Eligibility, AChangeWinsOnceItsKindOrItsSettingIsAllowed) {
  history_[2].result->training.probed->samples = level_curve(64);
  EXPECT_EQ(winner(), 2);
  for (const char* name : {"batch", "micro_batch_size"}) {
    goal_.allowed = {name};
    EXPECT_EQ(winner(), 4) << name;
  }
}

TEST_F(Eligibility, TheUsersSettingsRunAgainBeforeALossAloneBarsTheFastest) {
  EXPECT_FALSE(due_rerun(history_, rank(), goal_));
  history_[2].result->training.probed->norm = level_curve(1.05);
  EXPECT_TRUE(due_rerun(history_, rank(), goal_));
  add(1, probed_result(100), Purpose::kRunOff);
  EXPECT_FALSE(due_rerun(history_, rank(), goal_));
  EXPECT_EQ(winner(), 2);
}

TEST_F(Eligibility, AJobWithoutAFixedSeedRunsFourTimesBeforeALossAloneBars) {
  history_[2].result->training.probed->norm = level_curve(1.05);
  for (int runs = 1; runs < 4; ++runs) {
    EXPECT_TRUE(due_rerun(history_, rank(), goal_)) << runs;
    add(1, probed_result(100), Purpose::kRunOff);
    history_.back().result->training.probed->loss.front().value += 0.1 * runs;
  }
  EXPECT_FALSE(due_rerun(history_, rank(), goal_));
}

TEST_F(Eligibility, AFullDeviceNeedsAWholeRehearsal) {
  goal_.device_memory_mib = 1000;
  history_[0].result->peak_memory_mib = history_[1].result->peak_memory_mib = 500;
  history_[2].result->peak_memory_mib = 990;
  rehearse(2, Outcome::kOk);
  EXPECT_EQ(winner(), 4);
  history_[2].rehearsal = std::make_shared<Result>(Result{.outcome = Outcome::kOk});
  EXPECT_EQ(winner(), 2);
}

}  // namespace
}  // namespace partune::search

#include "search/strategy/ranking.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace partune::search {
namespace {

class RankingTest : public testing::Test {
 protected:
  void add(int micro_batch, const Result& result, Purpose purpose = Purpose::kSearch) {
    const auto id = static_cast<std::int64_t>(history_.size()) + 1;
    history_.push_back({id, Config().set(Dim::kMicroBatch, micro_batch), purpose, result});
  }
  void add_ok(int micro_batch, double score, double memory_mib = 100,
              Purpose purpose = Purpose::kSearch) {
    add(micro_batch, {.outcome = Outcome::kOk, .score = score, .peak_memory_mib = memory_mib},
        purpose);
  }
  Ranking rank() const { return rank_candidates(history_, goal_); }
  int winner() const { return rank().standings.at(0).config[Dim::kMicroBatch]; }

  History history_;
  Goal goal_;
};

TEST_F(RankingTest, OnlySuccessesStand) {
  add(1, {.outcome = Outcome::kOom});
  history_.push_back({.trial_id = 2});
  EXPECT_TRUE(rank().standings.empty());
}

TEST_F(RankingTest, FollowsTheDirection) {
  add_ok(1, 100);
  add_ok(2, 125);
  EXPECT_EQ(winner(), 2);
  EXPECT_DOUBLE_EQ(rank().margin->lead, 0.25);
  goal_.direction = Direction::kMinimize;
  EXPECT_EQ(winner(), 1);
  EXPECT_DOUBLE_EQ(rank().margin->lead, 0.25);
  EXPECT_GT(*rank().margin->low, 0.1);
  EXPECT_FALSE(rank().margin->tie);
}

TEST_F(RankingTest, OneWildRepeatDoesNotDecide) {
  for (const double score : {400, 100, 101, 99, 100}) add_ok(1, score);
  for (const double score : {110, 111, 109}) add_ok(2, score);
  EXPECT_EQ(winner(), 2);
  EXPECT_EQ(rank().standings[0].trial_ids.size(), 3U);
  EXPECT_EQ(rank().standings[0].typical_trial_id, 6);
}

TEST_F(RankingTest, TheIntervalUsesTheNoiseThatWasSeen) {
  add_ok(1, 100);
  add_ok(2, 95);
  EXPECT_TRUE(rank().noise->is_assumed());
  EXPECT_TRUE(rank().margin->tie);
  add_ok(1, 100.2);
  add_ok(2, 95.1);
  EXPECT_FALSE(rank().margin->tie);
  for (const double score : {50, 56, 47, 55}) add_ok(3, score);
  EXPECT_TRUE(rank().margin->tie);
}

TEST_F(RankingTest, ScatteredRunsPoolToAWideError) {
  for (const double score : {6311, 7846, 9439}) add_ok(1, score);
  EXPECT_GT(*rank().standings[0].score_error, 700);
}

TEST_F(RankingTest, ARunCutBeforeTheSlowStepsDoesNotCountBesideALongOne) {
  add(1, {.outcome = Outcome::kOk, .score = 110, .steps = 8, .cut_short = true});
  add(1, {.outcome = Outcome::kOk, .score = 80, .steps = 40, .stall_period = 10});
  EXPECT_DOUBLE_EQ(rank().standings[0].score, 80);
}

TEST_F(RankingTest, MemoryThatWouldFillTheDeviceDuringTrainingCannotWin) {
  add_ok(1, 100);
  add(2, {.outcome = Outcome::kOk,
          .score = 110,
          .peak_memory_mib = 700,
          .steps = 40,
          .memory_growth_mib_per_step = 0.1});
  EXPECT_EQ(winner(), 2);
  goal_.device_memory_mib = 1000;
  EXPECT_EQ(winner(), 1);
  EXPECT_EQ(rank().standings[1].memory_full_at_step, 3040);
  goal_.planned_steps = 3000;
  EXPECT_EQ(winner(), 2);
}

Curve falling_loss(std::mt19937& random, double noise, double factor = 1, double pace = 0.02,
                   int steps = 20) {
  Curve curve;
  for (int step = 1; step <= steps; ++step) {
    curve.push_back({step, factor * (2 + 9 * std::exp(-pace * step)) *
                               (1 + noise * std::normal_distribution()(random))});
  }
  return curve;
}

std::vector<LossFault> faults_of(const std::vector<Curve>& curves) {
  std::vector<const Curve*> pointers(curves.size());
  std::ranges::transform(curves, pointers.begin(), [](const Curve& curve) { return &curve; });
  return find_loss_faults(pointers);
}

TEST(LossCheck, NamesEachKindOfFault) {
  using enum LossFault;
  std::mt19937 random(1);
  const auto curve = [&](double factor, double pace = 0.02) {
    return falling_loss(random, 0.01, factor, pace);
  };
  EXPECT_EQ(
      faults_of({curve(1), curve(0), curve(0.5), curve(1), curve(1, 0), curve(1), curve(8), {}}),
      std::vector({kNone, kZero, kOffLevel, kNone, kNotFalling, kNone, kOffLevel, kNone}));
  EXPECT_EQ(faults_of({curve(1), curve(0.5)}), std::vector({kDisputed, kDisputed}));
  EXPECT_EQ(faults_of({curve(1), curve(0.5), curve(1), curve(0.5)}), std::vector(4, kDisputed));
  EXPECT_EQ(faults_of({curve(1), curve(0.5), curve(0.25)}), std::vector(3, kDisputed));
  EXPECT_EQ(faults_of({curve(1), curve(1, 0)}), std::vector({kNone, kNotFalling}));
  EXPECT_EQ(faults_of({curve(0), curve(0)}), std::vector({kNone, kNone}));
}

TEST(LossCheck, AccusesNoOtherSeedOrOrderOfTheData) {
  std::mt19937 random(1);
  int accusations = 0;
  for (int sweep = 0; sweep < 600; ++sweep) {
    std::vector<Curve> curves;
    for (int count = 0; count < 2 + sweep % 9; ++count) {
      const double noise = (0.001 + sweep % 4 * 0.05) / (1 + count % 3);
      const double offset = 1 + 0.03 * std::normal_distribution()(random);
      curves.push_back(
          falling_loss(random, noise, offset, sweep % 3 * 0.01, count % 4 == 0 ? 40 : 8));
    }
    for (const LossFault fault : faults_of(curves)) accusations += fault != LossFault::kNone;
  }
  EXPECT_LE(accusations, 5) << "of 3,600 curves";
}

TEST_F(RankingTest, FailingOnARepeatLosesTheLead) {
  add(1, {.outcome = Outcome::kOom});
  add_ok(1, 100);
  add_ok(2, 120);
  add(2, {.outcome = Outcome::kCommError});
  EXPECT_EQ(winner(), 2);
  add(2, {.outcome = Outcome::kOom}, Purpose::kRunOff);
  EXPECT_EQ(winner(), 1);
  EXPECT_TRUE(rank().standings[1].failed_on_repeat);
  EXPECT_FALSE(rank().margin);
}

TEST_F(RankingTest, RespectsTheMemoryLimit) {
  add_ok(1, 100, 70);
  add_ok(2, 120, 80);
  goal_.memory_limit_mib = 80;
  EXPECT_EQ(winner(), 1);
  goal_.memory_limit_mib = 60;
  EXPECT_EQ(winner(), 1);
  EXPECT_FALSE(rank().standings[0].within_memory_limit);
}

TEST_F(RankingTest, HeadroomDecidesOnlyAfterARunOff) {
  add_ok(1, 100.0, 90);
  add_ok(2, 99.8, 60);
  add_ok(3, 97.0, 10);
  EXPECT_EQ(winner(), 1);
  add_ok(1, 100.3, 90, Purpose::kRunOff);
  add_ok(2, 100.1, 60, Purpose::kRunOff);
  add_ok(3, 97.2, 10, Purpose::kRunOff);
  EXPECT_EQ(winner(), 2);
  EXPECT_TRUE(rank().margin->tie);
}

// A run of a metric to minimize, whose step of that number takes time_at(step).
Result run_of(std::int64_t warm_up, std::int64_t steps, const auto& time_at) {
  Result result{.outcome = Outcome::kOk, .score = 0, .steps = steps, .warm_up_steps = warm_up};
  for (std::int64_t step = 1; step <= steps; ++step) {
    result.step_costs.push_back({step, time_at(step)});
    if (step > warm_up) *result.score += result.step_costs.back().value / (steps - warm_up);
  }
  for (CurvePoint& point : result.step_costs) point.value /= *result.score;
  return result;
}

TEST_F(RankingTest, ComparesTheSameStepsOfTheData) {
  goal_.direction = Direction::kMinimize;
  std::mt19937 random(1);
  const auto ramp = [&](double factor) {
    return [&random, factor](std::int64_t step) {
      return factor * (0.6 + step / 150.0) * std::normal_distribution(1.0, 0.01)(random);
    };
  };
  add(1, run_of(1, 120, ramp(1)));
  add(2, run_of(60, 120, ramp(0.9)));
  add(4, run_of(1, 8, ramp(1.1)));
  const Ranking ranking = rank();
  EXPECT_EQ(winner(), 2);
  EXPECT_NEAR(ranking.margin->lead, 1 / 0.9 - 1, 0.01);
  EXPECT_EQ(ranking.standings[0].score, history_[1].result->score);
  EXPECT_NEAR(ranking.standings[2].comparable_score(), 1.1, 0.03);
}

TEST_F(RankingTest, OneCandidatesStallsAreNotLaidOnAnother) {
  goal_.direction = Direction::kMinimize;
  add(1, run_of(1, 41, [](std::int64_t step) { return step % 20 == 0 ? 5.0 : 0.9; }));
  add(2, run_of(1, 8, [](std::int64_t step) { return 1 + step % 2 * 0.002; }));
  EXPECT_EQ(winner(), 2);
  EXPECT_EQ(rank().standings[0].correction, 1);
}

TEST_F(RankingTest, ARunThatEndedBeforeAQueueRanOutDoesNotCount) {
  goal_.direction = Direction::kMinimize;
  const auto queued = [](std::int64_t step) { return step <= 60 ? 0.1 : 0.21; };
  add(1, run_of(1, 40, queued));
  add(1, run_of(60, 100, queued));
  EXPECT_NEAR(rank().standings[0].score, 0.21, 1e-9);
}

TEST_F(RankingTest, DriftInventsNeitherAGainNorAScore) {
  add_ok(1, 100, 100, Purpose::kBaseline);
  add_ok(2, 150);
  add_ok(4, 100);
  add_ok(8, 100);
  for (const int repeated : {4, 1, 2}) add_ok(repeated, 150, 100, Purpose::kRunOff);
  const Ranking ranking = rank();
  EXPECT_EQ(ranking.baseline_place, 0);
  EXPECT_NEAR(ranking.margin->lead, 0, 0.01);
  for (const Standing& each : ranking.standings)
    EXPECT_LT(std::min(std::abs(each.score - 100), std::abs(each.score - 150)), 5);
}

TEST_F(RankingTest, TheGainIsThatOfTheRunsInTurn) {
  add_ok(1, 98, 100, Purpose::kBaseline);
  add_ok(2, 155);
  EXPECT_EQ(rank().gain->pairs, 0);
  add_ok(1, 100, 100, Purpose::kRunOff);
  add_ok(2, 150, 100, Purpose::kRunOff);
  EXPECT_EQ(rank().gain->pairs, 1);
  EXPECT_NEAR(rank().gain->lead, 0.5, 1e-9);
}

TEST_F(RankingTest, TheIntervalAllowsForWhatOtherLoadMayHaveTaken) {
  for (const Purpose purpose : {Purpose::kBaseline, Purpose::kRunOff}) {
    add(1, {.outcome = Outcome::kOk, .score = 44, .host_load = {1, 0.6}}, purpose);
    add_ok(2, 130, 100, purpose == Purpose::kRunOff ? purpose : Purpose::kSearch);
  }
  const Margin gain = *rank().gain;
  EXPECT_NEAR(gain.lead, 130.0 / 44 - 1, 1e-9);
  EXPECT_LT(gain.low, 0.3);
  EXPECT_LT(gain.high, 1.15 * 130 / 44 - 1);
  EXPECT_FALSE(gain.tie);
}

TEST_F(RankingTest, ATieGoesToTheFewestChanges) {
  const auto add_with = [&](int micro_batch, bool fused, double score, Purpose purpose) {
    add_ok(micro_batch, score, 100, purpose);
    history_.back().config.set("fused", fused);
  };
  add_with(1, false, 100, Purpose::kBaseline);
  add_with(2, true, 151, Purpose::kSearch);
  add_with(2, false, 150, Purpose::kSearch);
  EXPECT_EQ(rank().standings[0].config, history_[2].config);
  add_with(4, true, 157, Purpose::kSearch);
  EXPECT_EQ(winner(), 4);
}

}  // namespace
}  // namespace partune::search

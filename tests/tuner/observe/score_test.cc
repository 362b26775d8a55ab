#include "tuner/observe/score.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>
#include <ostream>
#include <random>
#include <set>
#include <utility>

#include "tests/tuner/observe/watched_trial.h"

namespace partune::tuner {
namespace {

enum class Printed { kEachStep, kRunningAverage, kSmoothedBar };

// Steps of 1 s, after two slow ones.
struct Scenario {
  const char* name;
  int steps;
  double noise;
  double most_error;  // root of the mean square
  double stall_chance = 0;
  double correlation = 0;
  Printed printed = Printed::kEachStep;
};

std::ostream& operator<<(std::ostream& stream, const Scenario& it) { return stream << it.name; }

std::vector<Reading> simulate(const Scenario& scenario, std::mt19937& random) {
  std::normal_distribution<double> normal(0, scenario.noise);
  std::uniform_real_distribution<double> uniform;
  const bool bar = scenario.printed == Printed::kSmoothedBar;
  const double keep = bar ? 0.7 : scenario.printed == Printed::kRunningAverage ? 1 : 0;
  const double fresh = std::sqrt(1 - scenario.correlation * scenario.correlation);
  std::vector<Reading> readings;
  double noise = normal(random);
  double time_s = 0;
  double steps = 0;
  for (int step = 1; step <= scenario.steps; ++step) {
    noise = scenario.correlation * noise + fresh * normal(random);
    const double slowdown = step == 1 ? 8 : step == 2 ? 1.4 : 1;
    const double stall_s = uniform(random) < scenario.stall_chance ? 1 : 0;
    time_s = keep * time_s + slowdown * (1 + noise) + stall_s;
    steps = keep * steps + 1;
    readings.push_back({.source = bar ? Source::kBarRate : Source::kNumberedLine,
                        .step = step,
                        .value = std::stod(fmt::format("{:.{}g}", steps / time_s, bar ? 3 : 4)),
                        .smoothed = bar});
  }
  return readings;
}

class ScoreOf : public testing::TestWithParam<Scenario> {};

TEST_P(ScoreOf, IsAccurateAndWithinTwoErrorsOfTheTruth) {
  constexpr int kRuns = 2000;
  const Scenario& scenario = GetParam();
  std::mt19937 random(1);
  double squares = 0;
  double covered = 0;
  for (int run = 0; run < kRuns; ++run) {
    const Score score = estimate_score(simulate(scenario, random),
                                       {true, scenario.printed == Printed::kRunningAverage});
    const double truth = 1 / (1 + scenario.stall_chance);
    squares += std::pow(score.value / truth - 1, 2) / kRuns;
    if (std::abs(score.value - truth) <= 2 * score.error.value()) covered += 1.0 / kRuns;
  }
  fmt::print("{}: error {:.2f}%, covered {:.1f}%\n", scenario.name, 100 * std::sqrt(squares),
             100 * covered);
  EXPECT_LT(std::sqrt(squares), scenario.most_error);
  EXPECT_GT(covered, 0.9);
  EXPECT_LT(covered, 0.995);
}

// The mean of just the steady steps would be off by noise / sqrt(steps - 2).
INSTANTIATE_TEST_SUITE_P(
    Simulated, ScoreOf,
    testing::Values(Scenario{"five_steps", 5, 0.01, 0.007}, Scenario{"ten_steps", 10, 0.01, 0.004},
                    Scenario{"noisy", 30, 0.05, 0.012}, Scenario{"stalls", 120, 0.01, 0.03, 0.1},
                    Scenario{"correlated", 30, 0.01, 0.004, 0, 0.5},
                    Scenario{"running", 15, 0.01, 0.004, 0, 0, Printed::kRunningAverage},
                    Scenario{"long_running", 500, 0.02, 0.002, 0, 0, Printed::kRunningAverage},
                    Scenario{"bar", 15, 0.01, 0.004, 0, 0, Printed::kSmoothedBar}),
    testing::PrintToStringParamName());

template <typename RateAt>
Score score_of_rates(int steps, RateAt rate_at) {
  std::vector<Reading> readings;
  for (int step = 1; step <= steps; ++step) {
    readings.push_back({.source = Source::kNumberedLine,
                        .step = step,
                        .value = step == 1 ? 10.0 : rate_at(step) + step % 3 * 0.1});
  }
  return estimate_score(readings, {.is_rate = true});
}

TEST(Score, AveragesRatesOverTime) {
  EXPECT_NEAR(score_of_rates(61, [](int step) { return 60 + step % 3 * 50; }).value, 93.7, 0.3);
}

TEST(Score, CountsRecurringSlowStepsWhereverTheTrialEnds) {
  for (int steps = 22; steps < 30; ++steps) {
    const Score score = score_of_rates(steps, [](int step) { return step % 7 == 0 ? 12.5 : 100; });
    EXPECT_NEAR(score.value, 50, 0.5) << steps;
    EXPECT_EQ(score.stall_period, 7U);
    EXPECT_FALSE(score.dropped_one_off);
  }
}

TEST(Score, DropsAOneOffAndSaysSo) {
  const auto once = [](int step) { return step == 12 ? 10 : 100; };
  EXPECT_NEAR(score_of_rates(40, once).value, 100, 0.2);
  EXPECT_TRUE(score_of_rates(40, once).dropped_one_off);
  EXPECT_LT(*score_of_rates(40, once).error, 0.2);
  EXPECT_GT(*score_of_rates(16, once).error, 10) << "it may be the first of a series";
}

TEST(Score, FindsALevelWarmUpOfAnyLengthUnderNoise) {
  std::mt19937 random(1);
  for (int length = 8; length <= 32; ++length) {
    const Score score = score_of_rates(40, [&](int step) {
      return (step <= length ? 80 : 100) * (1 + std::normal_distribution(0.0, 0.02)(random));
    });
    EXPECT_NEAR(score.warm_up, length, 1) << length;
    EXPECT_NEAR(score.value, 100, 2) << length;
  }
}

TEST(Score, TakesNoSlowStretchThatReturnsForWarmUp) {
  const Score score = score_of_rates(80, [](int step) { return step / 5 % 2 == 0 ? 50 : 100; });
  EXPECT_LT(score.warm_up, 6U);
  EXPECT_NEAR(score.value, 66.7, 3);
}

TEST(Score, UndoesAnAverageOnlyIfItIsDeclared) {
  std::mt19937 random(1);
  const auto readings = simulate({"", 15, 0.01, 0, 0, 0, Printed::kRunningAverage}, random);
  EXPECT_LT(estimate_score(readings, {.is_rate = true}).value, readings.back().value);
  EXPECT_NEAR(estimate_score(readings, {.is_rate = true, .window = 0}).value, 1, 0.01);
}

TEST(Score, AClimbingRateScoresNoMoreThanAStepReached) {
  const auto climbing = [](int step) { return 1000 * (1 - 0.5 * std::exp(-step / 8.0)); };
  EXPECT_LT(score_of_rates(20, climbing).value, climbing(20));
}

TEST(Score, SlowStepsThatDieOutAreWarmUp) {
  std::mt19937 random(1);
  std::set<unsigned> compiled;
  const Score score = score_of_rates(
      400, [&](int /*step*/) { return compiled.insert(random() % 24).second ? 20 : 100; });
  EXPECT_NEAR(score.value, 100, 1);
}

TEST(Score, ALateChangeOfLoadIsNoWarmUp) {
  std::vector<Reading> readings;
  double clock_s = 0;
  for (int step = 1; step <= 120; ++step) {
    const double step_s = (step <= 100 ? 0.13 : 0.09) + step % 3 * 0.001;
    readings.push_back({.step = step, .value = step_s, .elapsed_s = clock_s += step_s});
  }
  for (const bool is_timed_by_us : {false, true})
    EXPECT_LT(estimate_score(readings, {.is_timed_by_us = is_timed_by_us}).warm_up, 10U);
}

TEST(Score, KeepsTheCostOfEachStepInBoundedSpace) {
  const Score score = score_of_rates(41, [](int step) { return step % 2 == 0 ? 50 : 100; });
  ASSERT_EQ(score.step_costs.size(), 41U);
  EXPECT_NEAR(score.step_costs[39].value / score.step_costs[40].value, 2, 0.01);
  const search::Curve many = score_of_rates(5000, [](int /*step*/) { return 100; }).step_costs;
  EXPECT_LE(many.size(), 130U);
  EXPECT_EQ(many.back().step, 5000);
}

// Looking after every step and stopping at a lucky moment could spoil both the score and the
// choice.
TEST(Score, StoppingEarlyKeepsTheScoreAndTheWinner) {
  constexpr int kRuns = 1000;
  std::mt19937 random(1);
  int steps = 0;
  int off = 0;
  for (int run = 0; run < kRuns; ++run) {
    WatchedTrial trial({.early_stop = true, .best_score = 0.99});
    for (const Reading& reading : simulate({"", 100, 0.02}, random)) {
      if (!trial.advice_after(0)) trial.train(1, reading.value);
    }
    EXPECT_EQ(trial.advice_after(0), StopReason::kScoreTight);
    steps += trial.step;
    if (std::abs(trial.finish().result.score.value() - 1) > 0.02) ++off;
  }
  fmt::print("{:.1f} steps; {} of {} off by over 2%\n", 1.0 * steps / kRuns, off, kRuns);
  EXPECT_LT(steps, 30 * kRuns);
  EXPECT_LE(off, kRuns / 100);
}

TEST(Score, ReadingALogInBurstsInventsNoStalls) {
  constexpr double kPollS = 0.0204;
  for (const double stall_s : {0.0, 0.2}) {
    std::vector<Reading> readings;
    double true_s = 0;
    double seen_s = 0;
    for (int step = 1; step <= 600; ++step) {
      true_s += 0.0231 + (step % 50 == 0 ? stall_s : 0);
      const double before_s = std::exchange(seen_s, kPollS * std::ceil(true_s / kPollS));
      readings.push_back({.value = seen_s - before_s});
      readings.back().step = step;
      readings.back().elapsed_s = seen_s;
    }
    const Score score = estimate_score(readings, {.is_timed_by_us = true});
    EXPECT_NEAR(score.stall_period, stall_s > 0 ? 50 : 0, 3);
    EXPECT_NEAR(score.value, 0.0231 + stall_s / 50, 0.0005);
  }
}

}  // namespace
}  // namespace partune::tuner

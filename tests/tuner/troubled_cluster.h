// A simulated cluster with one kind of trouble. Its trials print logs, which go through the real
// reader, and the real loop decides with default settings.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace partune::tuner {

enum class Trouble {
  kCalm,
  kLevelWarmUp,
  kStalls,
  kSlowStart,
  kSlowEnd,
  kWander,
  kNoise,
  kNeighbours,
  kMemoryCreep,
  kSkippedSteps,
  kWrongLoss,
  kAccidents
};

inline constexpr std::string_view kTroubleNames[] = {
    "calm",  "level_warm_up", "stalls",       "slow_start",    "slow_end",   "wander",
    "noise", "neighbours",    "memory_creep", "skipped_steps", "wrong_loss", "accidents"};

// Shares and means over the sweeps.
struct TroubleFigures {
  double right = 0;       // the winner is within 3% of the best that can train
  double covered = 0;     // the margin's interval holds the truth
  double tried_best = 0;  // some such candidate ran at all
  double trials = 0;
  double steps = 0;
  double accused = 0;  // sweeps in which a sound candidate was barred
  double repeats = 0;
  double gains = 0;          // sweeps that claim one over the baseline
  double gains_covered = 0;  // those of them whose interval holds the truth
};

// With a baseline, that is a random candidate which can train.
enum class Lineup { kNoBaseline, kBaseline, kBaselineAmongEquals };

// A sweep of 12 candidates for each seed.
TroubleFigures sweep_under(Trouble trouble, int first_seed, int seeds,
                           Lineup lineup = Lineup::kNoBaseline);

}  // namespace partune::tuner

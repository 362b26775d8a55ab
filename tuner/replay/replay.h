// Runs the real sweep loop against a recording, in which a trial merely reveals its row's result.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tuner/replay/recording.h"

namespace partune::tuner {

struct ReplayOptions {
  search::SearchOptions search;
  std::optional<std::int64_t> trials;  // exactly so many, without the stop rule or a run-off
  int parallel_trials = 1;
  std::vector<search::PastSweep> warm_starts;
};

struct Milestone {
  std::size_t trials = 0;
  std::size_t rounds = 0;  // of trials that run side by side
};

// Repeats of a row, as in a run-off, count only in `repeats` and `cluster_s`.
struct ReplayResult {
  std::vector<std::size_t> rows;  // in the order tried
  std::size_t rounds = 0;
  std::size_t repeats = 0;
  double cluster_s = 0;
  std::string ending;

  std::optional<std::size_t> winner_row;
  double winner_share = 0;  // of the best row's speed

  // When a row within 3% of the best is first tried, if the search goes on for as long as it can.
  std::optional<Milestone> near_best;

  // Of guided's memory model at the end, on each untried row with a reading, as fractions.
  std::vector<double> memory_errors;
};

inline constexpr double kNearBest = 0.97;

ReplayResult replay(const Recording& recording, const ReplayOptions& options);

}  // namespace partune::tuner

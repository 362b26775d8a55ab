// From trials to a winner: pools the repeats of each candidate and compares the leaders.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "search/strategy/strategy.h"

namespace partune::search {

// A candidate that really ran, over all its successful trials.
struct Standing {
  Config config;
  std::vector<std::int64_t> trial_ids;  // the trials behind the score
  std::int64_t typical_trial_id = 0;    // the one among them closest to the score
  double score = 0;
  std::optional<double> score_error;
  std::optional<double> peak_memory_mib;
  bool within_memory_limit = true;
  bool memory_growing = false;
};

// The winner's lead over the runner-up as a fraction (0.05 is 5% better), with its 95% interval.
struct Margin {
  double lead = 0;
  std::optional<double> low;
  std::optional<double> high;
  bool tie = false;
};

struct Ranking {
  // The winner first; candidates over the memory limit last. If none is within the limit, the one
  // with the least memory leads. Empty when nothing succeeded.
  std::vector<Standing> standings;
  std::optional<Margin> margin;
};

Ranking rank_candidates(const History& history, const Goal& goal);

}  // namespace partune::search

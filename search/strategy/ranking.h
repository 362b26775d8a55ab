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
  std::optional<double> score_error;      // allows for the noise from one run to the next
  std::optional<double> peak_memory_mib;  // the largest of its trials
  bool within_memory_limit = true;
  bool memory_growing = false;
  bool failed_on_repeat = false;  // it worked, and later ran out of memory or crashed
  int run_off_trials = 0;

  bool is_safe() const { return within_memory_limit && !failed_on_repeat; }
};

// The winner's lead over the runner-up as a fraction (0.05 is 5% better), with its 95% interval.
struct Margin {
  double lead = 0;  // slightly negative when a tie went to the one with more memory headroom
  std::optional<double> low;
  std::optional<double> high;
  bool tie = false;  // the interval includes zero
};

struct Ranking {
  // The winner first; then, after all the safe ones, those that failed on a repeat, and last those
  // over the memory limit. If none is within the limit, the one with the least memory leads. Empty
  // when nothing succeeded.
  std::vector<Standing> standings;
  std::optional<Margin> margin;  // nothing without a runner-up that is as safe as the winner
  double run_noise = 0;          // standard deviation between runs, as a fraction of the score
};

// Leaders that a run-off could not separate are tied, and the one with the least memory wins,
// provided that its score is within one run's noise of the best.
Ranking rank_candidates(const History& history, const Goal& goal);

Margin margin_between(const Standing& leader, const Standing& other, Direction direction);

// Whether a trial that ended so speaks against its candidate, rather than against the cluster.
bool blames_candidate(Outcome outcome);

}  // namespace partune::search

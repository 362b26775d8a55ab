// A trial's score: its work over its time, after the warm-up.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "tuner/observe/averages.h"

namespace partune::tuner {

// Counts are in readings, without those that were skipped for overflow.
struct Score {
  double value = 0;
  // The standard error, widened for few or correlated steps so that two of it cover about 95%.
  std::optional<double> error;
  std::vector<bool> steady;  // beside each reading
  std::size_t steps = 0;
  double steps_a_reading = 1;  // more, if the script logs only every so many
  std::size_t warm_up = 0;
  double warm_up_depth = 1;  // how many times slower its typical step was
  std::size_t steady_count = 0;
  double steady_span_s = 0;
  double drift = 0;  // relative change over the steady steps; 0 unless it stands out of the noise
  bool ends_steady = false;  // the last two steps are both counted
  std::optional<double> step_s;
  search::Curve step_costs;  // as in Result, if less is better or it `is_inverted`
  bool is_inverted = false;  // the metric is a rate, and its costs are times

  // How many times faster than the score a step was that stood out; 1 without any.
  double fastest_step = 1;
  std::size_t stall_period = 0;  // the usual distance between slow steps that recur
  bool dropped_one_off = false;
  // If a slow one that was dropped is the first of a series, the next has come by this step.
  std::size_t one_off_proven_at = 0;
};

// Needs at least one reading.
Score estimate_score(std::span<const Reading> readings, const MetricKind& kind);

}  // namespace partune::tuner

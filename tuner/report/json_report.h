// What the JSON forms of reports, comparisons and statuses have in common.
#pragma once

#include "tuner/report/report.h"
#include "tuner/text/json.h"

namespace partune::tuner {

inline constexpr int kJsonFormat = 1;

// Those that a report holds just as they were measured.
void each_figure(auto& result, const auto& visit) {
  visit("score", result.score);
  visit("score_error", result.score_error);
  visit("peak_memory_mib", result.peak_memory_mib);
  visit("memory_growing", result.memory_growing);
  visit("memory_growth_mib_per_step", result.memory_growth_mib_per_step);
  visit("step_s", result.step_s);
  visit("steps", result.steps);
  visit("warm_up_steps", result.warm_up_steps);
  visit("warm_up_depth", result.warm_up_depth);
  visit("stall_period", result.stall_period);
  visit("cut_short", result.cut_short);
  visit("had_neighbours", result.had_neighbours);
  visit("other_cores", result.host_load.other_cores);
  visit("delay_share", result.host_load.delay_share);
  visit("total_steps", result.total_steps);
  visit("counts_micro_batches", result.counts_micro_batches);
}

Json best_json(const Report& report);      // null without a winner
Json baseline_json(const Report& report);  // null unless the user's own settings ran

}  // namespace partune::tuner

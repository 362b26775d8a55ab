// The time of one training step. Terms count a configuration's work at the hardware's rated
// speeds; rates say how far reality falls short, and are what trials correct.
#pragma once

#include <optional>

#include "search/model/job.h"

namespace partune::search {

// Communication, at the rated bandwidths.
struct Traffic {
  double intra_node_s = 0;
  double inter_node_s = 0;
  double intra_node_hops = 0;  // messages that wait for each other
  double inter_node_hops = 0;
};

struct TimeTerms {
  // One layer and micro batch, forward and backward.
  double matmul_s = 0;
  double recompute_s = 0;
  double elementwise_s = 0;  // before sequence parallelism divides it
  double passes = 1;         // kernels launched, relative to no recompute
  double collectives = 0;    // kinds of them that the host issues in every layer
  double inverse_tokens = 0;
  double inverse_width = 0;
  Traffic tensor_traffic;
  Traffic context_traffic;
  Traffic expert_traffic;

  // One micro batch.
  double head_s = 0;
  Traffic pipeline_traffic;
  Traffic gather_traffic;   // ZeRO-3's weights
  Traffic scatter_traffic;  // the gradients of ZeRO-2 and 3

  // One step.
  Traffic gradient_traffic;
  Traffic weight_traffic;  // updated shards
  double optimizer_s = 0;

  double layers = 1;
  double fullest_stage_layers = 1;
  double tensor = 1;
  double pipeline = 1;
  double chunks = 1;
  double micro_batches = 1;
  double samples = 1;
  std::optional<bool> sequence_parallel;
};

struct TimeRates {
  double matmul_slowdown = 1.7;  // of large matrices, against the rated peak
  double recompute_factor = 1.1;
  double half_speed_tokens = 120;
  double half_speed_width = 100;
  double elementwise_slowdown = 1;
  double launch_s = 2e-3;             // the host's time to issue one layer
  double collective_launch_s = 7e-4;  // more, for each kind of collective
  double intra_node_slowdown = 1;
  double inter_node_slowdown = 1.5;
  double intra_node_latency_s = 3e-6;
  double inter_node_latency_s = 2e-5;
  double handoff_s = 3e-3;  // between pipeline stages
  double optimizer_slowdown = 1;
  double weight_sync_factor = 1.5;

  // Shares, from 0 to 1.
  double exposed_gradients = 0.5;  // traffic that computation does not hide
  double exposed_sharding = 0.5;
  double exposed_context = 0.5;
  double stage_balance = 0.4;      // how well the split of layers allows for the head
  double sequence_parallel = 0.6;  // where the job does not say
};

struct TimeParts {
  double compute_s = 0;
  double communication_s = 0;
  double bubble_s = 0;
  double optimizer_s = 0;

  double total_s() const { return compute_s + communication_s + bubble_s + optimizer_s; }
};

TimeTerms time_terms(const Job& job, const Layout& layout);
TimeRates nominal_time_rates(const Job& job);
TimeParts step_time(const TimeTerms& terms, const TimeRates& rates);

}  // namespace partune::search

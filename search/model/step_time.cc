#include "search/model/step_time.h"

#include <algorithm>
#include <cmath>

namespace partune::search {
namespace {

// Accelerators do about this many operations in the time that they read one byte.
constexpr double kFlopsPerByte = 250;
constexpr double kCpuFlopsPerByte = 10;
constexpr double kElementwiseBytes = 60;  // norms and residuals, per token and hidden unit
constexpr double kLossBytes = 20;         // per logit
constexpr double kOptimizerBytes = 30;    // per parameter
constexpr double kBucketsPerStep = 10;    // collectives into which a model's state is cut

// Ranks that communicate, `stride` apart. Tensor ranks are neighbours, then context, sharding, data
// and pipeline ranks.
struct Group {
  double size;
  double stride;
};

// Adds `count` all-gathers, reduce-scatters or halves of an all-reduce, of `bytes` in all.
void add_ring(Traffic& traffic, const Hardware& hardware, Group group, double bytes, double count) {
  if (group.size <= 1) return;
  const double gigabytes = 1e-9 * bytes * (group.size - 1) / group.size;
  const double local = std::clamp(hardware.gpus_per_node / group.stride, 1.0, group.size);
  if (local > 1) {
    traffic.intra_node_s += gigabytes / hardware.intra_node_gb_per_s;
    traffic.intra_node_hops += count * (local - 1);
  }
  if (local < group.size) {
    // The members on one node pool their network cards.
    traffic.inter_node_s += gigabytes / (hardware.inter_node_gb_per_s * local);
    traffic.inter_node_hops += count * group.size / local;
  }
}

double seconds_per_flop(const Job& job) { return 1e-12 / job.hardware.peak_tflops; }

double seconds_per_byte(const Job& job) {
  return seconds_per_flop(job) * (job.hardware.is_cpu ? kCpuFlopsPerByte : kFlopsPerByte);
}

void add_compute(const Job& job, const Layout& layout, TimeTerms& terms) {
  const double core = 2 * job.sequence * job.hidden;
  const double attention = core + 2 * job.attention_parameters();
  const double forward = attention + 2 * job.active_mlp_parameters();
  const double repeated[] = {0, core, attention, forward};
  constexpr double kRepeatedKernels[] = {0, 0.2, 0.5, 1};
  const double passes = job.adapters_only ? 2 : 3;  // frozen weights need no gradient
  const double local_tokens = layout.tokens / layout.tensor;
  terms.matmul_s = local_tokens * passes * forward * seconds_per_flop(job);
  terms.recompute_s = local_tokens * repeated[layout.recompute] * seconds_per_flop(job);
  terms.collectives = (layout.tensor > 1) + (layout.context > 1) + (layout.expert > 1) +
                      2 * (layout.zero_stage >= 3);
  terms.passes = 1 + kRepeatedKernels[layout.recompute] / 3;
  terms.elementwise_s =
      terms.passes * layout.tokens * job.hidden * kElementwiseBytes * seconds_per_byte(job);
  terms.head_s =
      local_tokens * job.vocabulary *
      (passes * 2 * job.hidden * seconds_per_flop(job) + kLossBytes * seconds_per_byte(job));
  const double routed = job.experts > 0 ? job.experts_per_token * layout.expert / job.experts : 1;
  terms.inverse_tokens = 1 / (layout.tokens * std::min(routed, 1.0));
  terms.inverse_width = layout.tensor / job.hidden;
}

void add_activation_traffic(const Job& job, const Layout& layout, TimeTerms& terms) {
  const Hardware& hardware = job.hardware;
  const double t = layout.tensor;
  const double bytes = 2 * layout.tokens * job.hidden;
  constexpr double kAllReduces[] = {4, 4, 5, 6};
  const double halves = 2 * kAllReduces[layout.recompute];
  add_ring(terms.tensor_traffic, hardware, {t, 1}, halves * bytes, halves);

  const double rounds = layout.recompute == kNoRecompute ? 3 : 4;
  const double keys_and_values = 2 * bytes * layout.context * job.kv_share / t;
  add_ring(terms.context_traffic, hardware, {layout.context, t}, rounds * keys_and_values, rounds);

  const double exchanges = layout.recompute == kFull ? 6 : 4;
  add_ring(terms.expert_traffic, hardware, {layout.expert, t},
           exchanges * job.experts_per_token * bytes / t, exchanges);

  if (layout.pipeline == 1) return;
  const double stage_size = t * layout.context * layout.shards * layout.replicas;
  const bool one_node = stage_size * layout.pipeline <= hardware.gpus_per_node;
  const Group neighbours{2, one_node ? 1.0 : hardware.gpus_per_node};
  add_ring(terms.pipeline_traffic, hardware, neighbours, 4 * layout.chunks * bytes / t,
           2 * layout.chunks);
}

void add_state_traffic(const Job& job, const Layout& layout, TimeTerms& terms) {
  const Hardware& hardware = job.hardware;
  const double layer = job.dense_parameters() + job.expert_parameters() / layout.expert;
  const double embeddings = layout.pipeline == 1 && !job.tied ? 2 : 1;
  const double held =
      (terms.fullest_stage_layers * layer + embeddings * job.hidden * job.vocabulary) /
      layout.tensor;
  const double trained = job.adapters_only ? held * kAdapterShare : held;
  const double sharing = layout.zero_stage > 0 ? layout.shards * layout.context : 1;
  const Group shards{sharing, layout.tensor};
  const Group replicas{layout.replicas * layout.shards * layout.context / sharing,
                       layout.tensor * sharing};

  add_ring(terms.gradient_traffic, hardware, replicas, 2 * 4 * trained / sharing,
           2 * kBucketsPerStep);
  if (layout.zero_stage == 1) {
    constexpr double kHalves =
        1.5;  // some frameworks scatter these gradients, some all-reduce them
    add_ring(terms.gradient_traffic, hardware, shards, kHalves * 4 * trained,
             kHalves * kBucketsPerStep);
  } else {
    add_ring(terms.scatter_traffic, hardware, shards, 2 * trained, kBucketsPerStep);
  }
  if (layout.zero_stage >= 3) {
    add_ring(terms.gather_traffic, hardware, shards, 2 * 2 * held, 2 * terms.fullest_stage_layers);
  } else {
    add_ring(terms.weight_traffic, hardware, shards, 2 * trained, kBucketsPerStep);
  }
  terms.optimizer_s = trained / sharing * kOptimizerBytes * seconds_per_byte(job);
}

double seconds(const Traffic& traffic, const TimeRates& rates) {
  return traffic.intra_node_s * rates.intra_node_slowdown +
         traffic.inter_node_s * rates.inter_node_slowdown +
         traffic.intra_node_hops * rates.intra_node_latency_s +
         traffic.inter_node_hops * rates.inter_node_latency_s;
}

// Of two things that run side by side the slower decides, but they never overlap perfectly.
double soft_max(double a, double b) {
  const double ratio = std::min(a, b) / std::max(a, b);
  return std::max(a, b) * (1 + 0.1 * ratio * ratio * ratio);
}

}  // namespace

TimeTerms time_terms(const Job& job, const Layout& layout) {
  TimeTerms terms{.layers = job.layers,
                  .fullest_stage_layers = std::ceil(job.layers / layout.pipeline),
                  .tensor = layout.tensor,
                  .pipeline = layout.pipeline,
                  .chunks = layout.chunks,
                  .micro_batches = layout.micro_batches,
                  .samples = layout.samples,
                  .sequence_parallel = layout.sequence_parallel};
  add_compute(job, layout, terms);
  add_activation_traffic(job, layout, terms);
  add_state_traffic(job, layout, terms);
  return terms;
}

TimeRates nominal_time_rates(const Job& job) {
  if (!job.hardware.is_cpu) return {};
  return {.half_speed_tokens = 30,
          .half_speed_width = 20,
          .intra_node_latency_s = 2e-4,
          .inter_node_latency_s = 3e-4};
}

TimeParts step_time(const TimeTerms& terms, const TimeRates& rates) {
  const double divided =
      terms.sequence_parallel ? *terms.sequence_parallel : rates.sequence_parallel;
  const double small_matrices = 1 + rates.half_speed_tokens * terms.inverse_tokens +
                                rates.half_speed_width * terms.inverse_width;
  const double kernels_s =
      (terms.matmul_s + terms.recompute_s * rates.recompute_factor) * rates.matmul_slowdown *
          small_matrices +
      terms.elementwise_s * rates.elementwise_slowdown * (1 - divided + divided / terms.tensor);
  const double layer_traffic_s = seconds(terms.tensor_traffic, rates) +
                                 seconds(terms.expert_traffic, rates) +
                                 seconds(terms.context_traffic, rates) * rates.exposed_context;
  const double host_s =
      terms.passes * (rates.launch_s + terms.collectives * rates.collective_launch_s);
  const double layer_s = soft_max(kernels_s + layer_traffic_s, host_s);

  const double head_s = terms.head_s * rates.matmul_slowdown;
  const double mean_stage_s = (terms.layers * layer_s + head_s) / terms.pipeline;
  const double fullest_stage_s = std::max(terms.fullest_stage_layers * layer_s,
                                          terms.layers / terms.pipeline * layer_s + head_s);
  const double slowest_stage_s = std::lerp(fullest_stage_s, mean_stage_s, rates.stage_balance);
  const double handoffs_s = seconds(terms.pipeline_traffic, rates) +
                            (terms.pipeline > 1 ? terms.chunks * rates.handoff_s : 0);
  const double sharding_s =
      seconds(terms.gather_traffic, rates) + seconds(terms.scatter_traffic, rates);
  const double hidden_s = (1 - rates.exposed_sharding) * std::min(sharding_s, mean_stage_s);

  const double m = terms.micro_batches;
  const double stage_traffic_s = layer_traffic_s * terms.layers / terms.pipeline;
  return {.compute_s = m * (mean_stage_s - stage_traffic_s),
          .communication_s = m * (stage_traffic_s + handoffs_s + sharding_s - hidden_s) +
                             seconds(terms.gradient_traffic, rates) * rates.exposed_gradients +
                             seconds(terms.weight_traffic, rates) * rates.weight_sync_factor,
          .bubble_s = (m - 1) * (slowest_stage_s - mean_stage_s) +
                      (terms.pipeline - 1) * (mean_stage_s + handoffs_s) / terms.chunks,
          .optimizer_s = terms.optimizer_s * rates.optimizer_slowdown};
}

}  // namespace partune::search

#include "search/model/memory.h"

#include <algorithm>
#include <cmath>

namespace partune::search {
namespace {

constexpr double kMibPerByte = 1.0 / (1 << 20);

// What one layer saves for the backward pass, per token.
Activations saved_per_token(const Job& job, const Layout& layout, RecomputeLevel recompute) {
  const double h = job.hidden;
  if (recompute == kFull) return {.whole = 2 * h};
  const double bytes_per_unit = job.gated ? 7 : 4;  // 6 or 8, as the gate is fused or not
  const double mlp = job.experts > 0
                         ? job.experts_per_token * (2 * h + bytes_per_unit * job.expert_width)
                         : bytes_per_unit * job.mlp_width;
  const double inputs = job.gated ? 8 * h : 10 * h;  // the older architecture has dropout masks
  if (recompute == kFullAttention) return {.split = mlp / layout.tensor, .whole = inputs};
  const double attention = 4 * h * (1 + job.kv_share);
  const double scores = recompute == kNoRecompute ? 5 * job.heads * job.sequence : 0;
  return {(attention + mlp) / layout.tensor, inputs, scores / layout.tensor};
}

// Micro batches whose activations a rank holds at once, under 1F1B.
double live_micro_batches(const Layout& layout, double rank) {
  const double p = layout.pipeline;
  const double v = layout.chunks;
  if (v == 1) return std::min(layout.micro_batches, p - rank);
  return std::min(layout.micro_batches * v, 2 * (p - rank - 1) + (v - 1) * p + 1) / v;
}

Activations stage_activations(const Job& job, const Layout& layout, double live_layers) {
  const Activations kept = saved_per_token(job, layout, layout.recompute);
  const Activations all = saved_per_token(job, layout, kNoRecompute);
  // The layer being recomputed holds everything for a moment.
  const auto bytes = [&](double Activations::* part) {
    return layout.tokens * ((live_layers - 1) * kept.*part + all.*part);
  };
  return {bytes(&Activations::split), bytes(&Activations::whole), bytes(&Activations::scores)};
}

void add_state(const Job& job, const Layout& layout, double layers, double embeddings,
               StageTerms& stage) {
  const double dense =
      (layers * job.dense_parameters() + embeddings * job.hidden * job.vocabulary) / layout.tensor;
  const double experts = layers * job.expert_parameters() / (layout.tensor * layout.expert);
  const double group = layout.shards * layout.context;
  const double sharded = dense / group + experts / std::max(group / layout.expert, 1.0);
  const auto from_stage = [&](int zero_stage) {
    return layout.zero_stage >= zero_stage ? sharded : dense + experts;
  };
  const double trained = job.adapters_only ? kAdapterShare : 1;
  stage.optimizer = trained * from_stage(1);
  stage.gradients = trained * from_stage(2);
  stage.weights = from_stage(3);
  // Stage 3 gathers the current layer and the next.
  if (layout.zero_stage >= 3) stage.weights += 2 * (dense + experts) / layers;
}

StageTerms stage_terms(const Job& job, const Layout& layout, double rank) {
  const bool is_last = rank == layout.pipeline - 1;
  const double even_share = job.layers / layout.pipeline;
  const double layers = std::max(is_last ? std::floor(even_share) : std::ceil(even_share), 1.0);
  StageTerms stage;
  add_state(job, layout, layers, layout.pipeline == 1 && !job.tied ? 2 : 1, stage);
  stage.activations = stage_activations(job, layout, layers * live_micro_batches(layout, rank));
  if (is_last) stage.logits = layout.tokens * job.vocabulary / layout.tensor;
  if (layout.pipeline == 1) return stage;

  const double head = job.hidden * job.vocabulary;
  const double head_layers = head / (job.attention_parameters() + job.active_mlp_parameters());
  const double equal_work = (job.layers + head_layers) / layout.pipeline;
  const double balanced = is_last ? equal_work - head_layers : std::ceil(equal_work);
  const double held = layers * (job.dense_parameters() + job.expert_parameters() / layout.expert);
  stage.balanced_activations = std::max(balanced, 1.0) / layers - 1;
  stage.balanced_state = stage.balanced_activations * held / (held + head);
  return stage;
}

}  // namespace

MemoryTerms memory_terms(const Job& job, const Layout& layout) {
  return {stage_terms(job, layout, 0), stage_terms(job, layout, layout.pipeline - 1), layout.tensor,
          layout.sequence_parallel};
}

MemoryRates nominal_memory_rates(const Job& job) {
  if (!job.hardware.is_cpu) return {};
  // 32-bit throughout, so there is no master copy, and plain attention.
  return {.weight_bytes = 4,
          .optimizer_bytes = 8,
          .logit_bytes = 12,
          .activation_factor = 2,
          .stored_scores = 0.5,
          .overhead_mib = 256};
}

MemoryParts stage_memory(const MemoryTerms& terms, const StageTerms& stage,
                         const MemoryRates& rates) {
  const double divided =
      terms.sequence_parallel ? *terms.sequence_parallel : rates.sequence_parallel;
  const Activations& saved = stage.activations;
  const double activation_bytes = saved.split + saved.scores * rates.stored_scores +
                                  saved.whole * (1 - divided + divided / terms.tensor);
  const double state = kMibPerByte * (1 + rates.stage_balance * stage.balanced_state);
  const double activations = kMibPerByte * (1 + rates.stage_balance * stage.balanced_activations);
  return {.weights_mib = stage.weights * rates.weight_bytes * state,
          .gradients_mib = stage.gradients * rates.gradient_bytes * state,
          .optimizer_mib = stage.optimizer * rates.optimizer_bytes * state,
          .activations_mib = activation_bytes * rates.activation_factor * activations,
          .logits_mib = stage.logits * rates.logit_bytes * kMibPerByte,
          .overhead_mib = rates.overhead_mib};
}

MemoryParts peak_memory(const MemoryTerms& terms, const MemoryRates& rates) {
  const MemoryParts first = stage_memory(terms, terms.first, rates);
  const MemoryParts last = stage_memory(terms, terms.last, rates);
  return first.total_mib() > last.total_mib() ? first : last;
}

}  // namespace partune::search

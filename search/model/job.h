// A model and its hardware with every gap filled, and one configuration in the terms of the
// formulas.
#pragma once

#include <optional>

#include "search/space/config.h"
#include "search/space/workload.h"

namespace partune::search {

inline constexpr double kAdapterShare = 0.01;  // of the parameters, when only adapters are trained

struct Job {
  // What the user left out takes a common value.
  Job(const ModelShape& model, const Hardware& given);

  // Of one layer. Dense ones are replicated over data ranks; experts are spread over them.
  double attention_parameters() const;
  double dense_parameters() const;
  double expert_parameters() const;
  double active_mlp_parameters() const;  // those that one token passes through

  double batch;
  double layers;
  double hidden;
  double heads;
  double kv_share;  // key/value heads per query head
  double mlp_width;
  double vocabulary;
  double sequence;
  double experts;  // zero for a dense model
  double experts_per_token;
  double expert_width;
  bool gated;
  bool tied;
  bool adapters_only;
  std::optional<bool> sequence_parallel;
  bool size_is_guessed;
  bool sequence_is_guessed;
  Hardware hardware;  // only memory_mib may still be unknown
};

struct Layout {
  Layout(const Job& job, const Config& config);

  double tensor;
  double pipeline;
  double chunks;  // per pipeline rank
  double context;
  double expert;
  double replicas;  // plain data parallelism
  double shards;
  int zero_stage;  // 0 without sharding
  double micro_batch_size;
  double tokens;  // of one micro batch on one device
  double micro_batches;
  double samples;  // per step
  RecomputeLevel recompute;
  std::optional<bool> sequence_parallel;
};

}  // namespace partune::search

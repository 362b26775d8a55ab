// A model and its hardware with every gap filled, and one configuration in the terms of the
// formulas.
#pragma once

#include <map>
#include <optional>

#include "search/model/architecture.h"
#include "search/space/config.h"

namespace partune::search {

inline constexpr double kAdapterShare = 0.01;  // of the parameters, when only adapters are trained

struct Job : Architecture {
  Job(const ModelShape& model, const Hardware& given);

  double matmul_tflops_of(const Config& config) const;  // whose precision may be its own

  double padded_length(double micro_batch_size) const;  // needs padded_lengths

  double batch;
  bool adapters_only;
  std::optional<bool> sequence_parallel;
  Implementation implementation;
  Hardware hardware;  // only memory_mib and the 8-bit and 4-bit rates may still be unknown
  // By the size of a micro batch, the length to which it is padded, if a trial has shown that.
  std::map<double, double> padded_lengths;
  double matmul_tflops;  // rated, at the job's precision if the devices have it
};

// What the backward pass computes again.
enum class Repeated { kNothing, kCore, kCheapModules, kOperators, kAttention, kMlp, kLayer };

struct Layout {
  Layout(const Job& job, const Config& config);

  // The ranks that hold the same dense weights, and those that hold the same experts.
  double data_ranks() const { return replicas * shards * context; }
  double expert_data_ranks() const;

  // Of those, the ones that share the state between them.
  double sharing_ranks() const { return zero_stage > 0 ? shards * context : 1; }
  double expert_sharing_ranks() const;

  double tensor;
  double pipeline;
  double chunks;  // per pipeline rank
  double context;
  double expert;
  double expert_tensor;
  double replicas;  // plain data parallelism
  double shards;
  int zero_stage;  // 0 without sharding
  double micro_batch_size;
  double tokens;  // of one micro batch on one device
  double micro_batches;
  double samples;        // per step
  double matmul_tflops;  // the job's, unless the precision is searched
  Schedule schedule;
  RecomputeLevel recompute;
  Repeated repeated;
  double repeated_share = 1;  // of the layers
  std::optional<bool> sequence_parallel;

  double first_stage_layers;
  double last_stage_layers;
  double fullest_stage_layers;
  bool split_allows_for_head = false;  // if not, the framework may still move layers for it
};

}  // namespace partune::search

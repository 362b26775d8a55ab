// The global batch of one trial, in the two kinds of sweep where it is not the tuner file's.
#pragma once

#include <cstdint>
#include <optional>

#include "tuner/spec/spec.h"

namespace partune::tuner {

class BatchRule {
 public:
  explicit BatchRule(const Spec& spec);

  // While the batch is being searched for, one micro batch for each pipeline stage of each replica.
  // Under dp_estimation, the share of the target's batch that falls to the trial's GPUs.
  std::optional<std::int64_t> own_batch(const search::Config& config) const;

  std::int64_t batch(const search::Config& config) const {
    return own_batch(config).value_or(model_.global_batch_size);
  }

  search::ModelShape model_for(const search::Config& config) const;  // with that batch

 private:
  search::ModelShape model_;
  int target_gpus_ = 0;
};

}  // namespace partune::tuner

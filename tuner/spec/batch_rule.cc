#include "tuner/spec/batch_rule.h"

namespace partune::tuner {

using search::Dim;

BatchRule::BatchRule(const Spec& spec)
    : model_(spec.model),
      target_gpus_(spec.runs_replicas() ? spec.dp_estimation->estimated_num_gpus : 0) {}

std::optional<std::int64_t> BatchRule::own_batch(const search::Config& config) const {
  if (model_.global_batch_size == 0) {
    return std::int64_t{config.data_parallel_size()} * config[Dim::kPp] * config[Dim::kMicroBatch];
  }
  if (target_gpus_ == 0) return std::nullopt;
  return model_.global_batch_size * config.gpu_count() / target_gpus_;
}

search::ModelShape BatchRule::model_for(const search::Config& config) const {
  search::ModelShape model = model_;
  model.global_batch_size = batch(config);
  return model;
}

}  // namespace partune::tuner

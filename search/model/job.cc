#include "search/model/job.h"

#include <algorithm>

namespace partune::search {
namespace {

constexpr double kLeastAcceleratorTflops = 10;

double or_else(double given, double fallback) { return given > 0 ? given : fallback; }

// An unknown accelerator is taken for an A100, and a CPU worker for a few cores talking over TCP.
Hardware complete(Hardware hardware) {
  // A tuner file that names an accelerator is believed, even where none was found.
  hardware.is_cpu = hardware.is_cpu && hardware.peak_tflops < kLeastAcceleratorTflops;
  const bool cpu = hardware.is_cpu;
  hardware.gpus_per_node = std::max(hardware.gpus_per_node, 1);
  hardware.peak_tflops = or_else(hardware.peak_tflops, cpu ? 0.05 : 312);
  hardware.intra_node_gb_per_s = or_else(hardware.intra_node_gb_per_s, cpu ? 1 : 200);
  hardware.inter_node_gb_per_s = or_else(hardware.inter_node_gb_per_s, cpu ? 0.5 : 25);
  return hardware;
}

double mlp_matrices(const Job& job) { return job.gated ? 3 : 2; }

// A search over batch sizes makes the batch part of the configuration.
double batch_of(const Job& job, const Config& config) {
  for (const Setting& extra : config.extras()) {
    const auto* size = std::get_if<std::int64_t>(&extra.value);
    if (size != nullptr && extra.name == "global_batch_size") return *size;
  }
  return job.batch;
}

}  // namespace

Job::Job(const ModelShape& model, const Hardware& given)
    : batch(or_else(model.global_batch_size, 8.0 * given.gpu_count())),
      layers(or_else(model.num_layers, 24)),
      hidden(or_else(model.hidden_size, or_else(128.0 * model.num_attention_heads, 2048))),
      heads(or_else(model.num_attention_heads, std::max(hidden / 128, 1.0))),
      kv_share(or_else(model.num_key_value_heads, heads) / heads),
      mlp_width(or_else(model.intermediate_size,
                        hidden * (model.gated_mlp.value_or(false) ? 8.0 / 3 : 4))),
      vocabulary(or_else(model.vocab_size, 50000)),
      sequence(or_else(model.seq_length, 2048)),
      experts(model.num_experts > 1 ? model.num_experts : 0),
      experts_per_token(or_else(model.experts_per_token, 2)),
      expert_width(or_else(model.expert_intermediate_size, mlp_width)),
      gated(model.gated_mlp.value_or(mlp_width != 4 * hidden)),
      tied(model.tied_embeddings.value_or(false)),
      adapters_only(model.adapters_only),
      sequence_parallel(model.sequence_parallel),
      size_is_guessed(model.num_layers <= 0 || model.hidden_size <= 0),
      sequence_is_guessed(model.seq_length <= 0),
      hardware(complete(given)) {}

double Job::attention_parameters() const { return 2 * hidden * hidden * (1 + kv_share); }

double Job::dense_parameters() const {
  return attention_parameters() + (experts > 0 ? hidden * experts : active_mlp_parameters());
}

double Job::expert_parameters() const {
  return mlp_matrices(*this) * hidden * expert_width * experts;
}

double Job::active_mlp_parameters() const {
  const double width = experts > 0 ? experts_per_token * expert_width : mlp_width;
  return mlp_matrices(*this) * hidden * width;
}

Layout::Layout(const Job& job, const Config& config)
    : tensor(config[Dim::kMp]),
      pipeline(config[Dim::kPp]),
      chunks(pipeline > 1 ? config[Dim::kVpp] : 1),
      context(config[Dim::kCp]),
      expert(config[Dim::kEp]),
      replicas(config[Dim::kDp]),
      shards(config[Dim::kSharding]),
      zero_stage(shards > 1 ? config[Dim::kStage] : 0),
      micro_batch_size(config[Dim::kMicroBatch]),
      tokens(job.sequence * micro_batch_size / context),
      micro_batches(std::max(batch_of(job, config) / (replicas * shards * micro_batch_size), 1.0)),
      samples(micro_batches * replicas * shards * micro_batch_size),
      recompute(config.recompute_level()),
      sequence_parallel(config.has(Dim::kSequenceParallel) ? config[Dim::kSequenceParallel] != 0
                                                           : job.sequence_parallel) {}

}  // namespace partune::search

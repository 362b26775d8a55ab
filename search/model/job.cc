#include "search/model/job.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "search/space/stages.h"

namespace partune::search {
namespace {

constexpr double kLeastAcceleratorTflops = 10;

// Operations in the time that one byte is read, and the share of the rated peak that a matrix
// product can reach, where the table of accelerators does not say.
constexpr double kFlopsPerByte = 250;
constexpr double kCpuFlopsPerByte = 10;
constexpr double kMatmulShare = 0.8;

double or_else(double given, double fallback) { return given > 0 ? given : fallback; }

// A job that spans racks takes a power of two of each rack's nodes: 64 GPUs of 72.
int linked_gpus(const Hardware& hardware) {
  const int nodes = std::max(hardware.nvlink_domain / hardware.gpus_per_node, 1);
  return hardware.gpus_per_node *
         (hardware.nodes <= nodes ? nodes : std::bit_floor<unsigned>(nodes));
}

// An unknown accelerator is taken for an A100, and a CPU worker for a few cores talking over TCP.
Hardware complete(Hardware hardware) {
  // A tuner file that names an accelerator is believed, even where none was found.
  hardware.is_cpu = hardware.is_cpu && hardware.peak_tflops < kLeastAcceleratorTflops;
  const bool cpu = hardware.is_cpu;
  hardware.gpus_per_node = std::max(hardware.gpus_per_node, 1);
  hardware.peak_tflops = or_else(hardware.peak_tflops, cpu ? 0.05 : 312);
  hardware.intra_node_gb_per_s = or_else(hardware.intra_node_gb_per_s, cpu ? 1 : 200);
  hardware.inter_node_gb_per_s = or_else(hardware.inter_node_gb_per_s, cpu ? 0.5 : 25);
  hardware.memory_gb_per_s =
      or_else(hardware.memory_gb_per_s,
              1000 * hardware.peak_tflops / (cpu ? kCpuFlopsPerByte : kFlopsPerByte));
  hardware.matmul_share = or_else(hardware.matmul_share, kMatmulShare);
  hardware.nvlink_domain = linked_gpus(hardware);
  return hardware;
}

double tflops_at(Precision precision, const Hardware& hardware) {
  if (precision == Precision::kBf16 || precision == Precision::kFp16) return hardware.peak_tflops;
  const double fp8_tflops = or_else(hardware.fp8_tflops, hardware.peak_tflops);
  return precision == Precision::kNvfp4 ? or_else(hardware.fp4_tflops, fp8_tflops) : fp8_tflops;
}

// A search over batch sizes makes the batch part of the configuration.
double batch_of(const Job& job, const Config& config) {
  for (const Setting& extra : config.extras()) {
    const auto* size = std::get_if<std::int64_t>(&extra.value);
    if (size != nullptr && extra.name == "global_batch_size") return *size;
  }
  return job.batch;
}

// Context ranks hold the same weights, so some frameworks shard over them unasked.
int zero_stage_of(const Job& job, const Config& config) {
  if (config[Dim::kSharding] > 1) return config[Dim::kStage];
  if (config[Dim::kCp] == 1) return 0;
  if (job.implementation.fsdp) return 3;
  return job.implementation.context_shards_optimizer && config[Dim::kDp] == 1 ? 1 : 0;
}

Repeated repeated_by(const Job& job, const Config& config) {
  switch (config.recompute_level()) {
    case kNoRecompute: return Repeated::kNothing;
    case kFullAttention: return Repeated::kAttention;
    case kFull: return Repeated::kLayer;
    case kCoreAttention: break;
  }
  if (config[Dim::kRecomputedModules] == kCheapModules) return Repeated::kCheapModules;
  if (config[Dim::kRecomputedModules] == kMlpModules) return Repeated::kMlp;
  return job.implementation.recomputes_operators ? Repeated::kOperators : Repeated::kCore;
}

}  // namespace

Job::Job(const ModelShape& model, const Hardware& given)
    : Architecture(model),
      batch(or_else(model.global_batch_size, 8.0 * given.gpu_count())),
      adapters_only(model.adapters_only),
      sequence_parallel(model.sequence_parallel),
      implementation(model.implementation),
      hardware(complete(given)),
      matmul_tflops(tflops_at(model.precision, hardware)) {}

// A custom dimension may vary model_cfg's precision. A recipe may follow its name: fp8_delayed.
// The presets offer a switch, fp8.
double Job::matmul_tflops_of(const Config& config) const {
  for (const Setting& extra : config.extras()) {
    if (const auto* is_on = std::get_if<bool>(&extra.value); is_on && extra.name == "fp8") {
      return tflops_at(*is_on ? Precision::kFp8 : Precision::kBf16, hardware);
    }
    const auto* name = std::get_if<std::string>(&extra.value);
    if (name == nullptr || extra.name != "precision") continue;
    for (std::size_t i = 0; i < kPrecisionNames.size(); ++i) {
      if (name->starts_with(kPrecisionNames[i])) {
        return tflops_at(static_cast<Precision>(i), hardware);
      }
    }
  }
  return matmul_tflops;
}

double Job::padded_length(double micro_batch_size) const {
  const auto above = padded_lengths.lower_bound(micro_batch_size);
  if (above == padded_lengths.begin()) return above->second;
  const auto below = std::prev(above);
  if (above == padded_lengths.end()) return below->second;
  return std::lerp(
      below->second, above->second,
      std::log(micro_batch_size / below->first) / std::log(above->first / below->first));
}

Layout::Layout(const Job& job, const Config& config)
    : tensor(config[Dim::kMp]),
      pipeline(config[Dim::kPp]),
      chunks(pipeline > 1 ? config[Dim::kVpp] : 1),
      context(config[Dim::kCp]),
      expert(config[Dim::kEp]),
      expert_tensor(config[Dim::kEtp]),
      replicas(config[Dim::kDp]),
      shards(config[Dim::kSharding]),
      zero_stage(zero_stage_of(job, config)),
      micro_batch_size(config[Dim::kMicroBatch]),
      tokens(job.sequence * micro_batch_size / context),
      micro_batches(std::max(batch_of(job, config) / (replicas * shards * micro_batch_size), 1.0)),
      samples(micro_batches * replicas * shards * micro_batch_size),
      matmul_tflops(job.matmul_tflops_of(config)),
      schedule(pipeline > 1 ? static_cast<Schedule>(config[Dim::kSchedule])
                            : kOneForwardOneBackward),
      recompute(config.recompute_level()),
      repeated(repeated_by(job, config)),
      sequence_parallel(config.has(Dim::kSequenceParallel) ? config[Dim::kSequenceParallel] != 0
                                                           : job.sequence_parallel),
      first_stage_layers(std::ceil(job.layers / pipeline)),
      last_stage_layers(std::max(std::floor(job.layers / pipeline), 1.0)),
      fullest_stage_layers(first_stage_layers) {
  const StageSplit split(static_cast<std::int64_t>(job.layers), config[Dim::kPp],
                         config[Dim::kVpp]);
  if (chunks > 1 && !split.is_even() && pipeline * chunks <= job.layers + kLayersOfTheEnds) {
    first_stage_layers = split.layers_of_stage(0);
    last_stage_layers = split.layers_of_stage(config[Dim::kPp] - 1);
    fullest_stage_layers = split.largest_stage();
    split_allows_for_head = true;
  }
  if (const int percent = config[Dim::kRecomputedPercent]; recompute == kFull && percent < 100) {
    repeated_share =
        std::min(split.recomputed_layers(percent) * chunks / fullest_stage_layers, 1.0);
  }
}

double Layout::expert_data_ranks() const {
  return std::max(data_ranks() * tensor / (expert * expert_tensor), 1.0);
}

double Layout::expert_sharing_ranks() const {
  return zero_stage > 0 ? std::max(sharing_ranks() * tensor / (expert * expert_tensor), 1.0) : 1;
}

}  // namespace partune::search

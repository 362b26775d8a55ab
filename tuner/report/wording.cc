#include "tuner/report/wording.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "tuner/spec/run_cmd.h"

namespace partune::tuner {
namespace {

// Empty for those that only tell how the score was worked out; the JSON report has them all.
std::string_view words_for(storage::Flag flag) {
  using storage::Flag;
  switch (flag) {
    case Flag::kFewSamples: return "few steps";
    case Flag::kSharedDevice: return "others used its devices";
    case Flag::kThrottled: return "throttled";
    case Flag::kTimeLimit: return "stopped at its time limit";
    case Flag::kCannotWin: return "stopped as clearly slower";
    case Flag::kLingering: return "a worker outlived the others";
    case Flag::kOneOffDropped: return "one odd step left out";
    case Flag::kStepsSkipped: return "skipped steps left out";
    case Flag::kFailedAtExit: return "a worker crashed at exit";
    case Flag::kNoMetricFile: return "nothing was written to metric_cfg.file";
    case Flag::kNoStepTime: return "its log has no step time";
    default: return "";
  }
}

}  // namespace

std::string format_gpu_hours(double hours, const search::Hardware& hardware) {
  const int decimals = hours < 0.1 ? 3 : hours < 10 ? 2 : 1;
  return fmt::format("{:.{}f} {}-hours", hours, decimals, hardware.is_cpu ? "worker" : "GPU");
}

std::string describe_hardware(const search::Hardware& hardware) {
  std::string text = count_of(hardware.gpus_per_node, hardware.is_cpu ? "CPU worker" : "GPU");
  if (!hardware.gpu_model.empty())
    text = fmt::format("{} × {}", hardware.gpus_per_node, hardware.gpu_model);
  if (hardware.nodes > 1) text = fmt::format("{} nodes of {}", hardware.nodes, text);
  return hardware.memory_mib > 0
             ? fmt::format("{}, {} each", text, format_memory(hardware.memory_mib))
             : text;
}

std::string describe_model(const search::ModelShape& model) {
  std::vector<std::string> parts;
  const auto add = [&](std::string_view name, std::int64_t size) {
    if (size > 0) parts.push_back(fmt::format("{} {}", name, size));
  };
  add("layers", model.num_layers);
  add("hidden size", model.hidden_size);
  add("experts", model.num_experts);
  add("sequence", model.seq_length);
  add("global batch", model.global_batch_size);
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string describe_paired_change(const Level& level) {
  if (!level.paired_change) return "";
  return fmt::format("{} ({})", format_change(*level.paired_change), count_of(level.pairs, "pair"));
}

std::string describe_best_change(const Level& level) {
  if (!level.best_change) return "";
  return format_change(*level.best_change) + (level.best_can_win ? "" : " (cannot win)");
}

std::string describe_headroom(double headroom_mib, const search::Hardware& hardware) {
  return fmt::format("{:.0f}% of {} to spare", std::floor(100 * headroom_mib / hardware.memory_mib),
                     format_memory(hardware.memory_mib));
}

std::string describe_margin(const search::Margin& margin) {
  std::string text = fmt::format("{:.1f}% {} the runner-up", 100 * std::abs(margin.lead),
                                 margin.lead < 0 ? "behind" : "ahead of");
  if (margin.low && margin.high) {
    text +=
        fmt::format(" (95% interval {:+.1f}% to {:+.1f}%)", 100 * *margin.low, 100 * *margin.high);
  }
  if (!margin.tie && (margin.lead < 0 || margin.low.value_or(0) >= 0)) return text;
  constexpr double kWidestTie = 0.1;
  return (std::abs(margin.lead) <= kWidestTie ? "a tie: " : "too noisy to tell: ") + text;
}

std::vector<std::string> describe_flags(const storage::Trial& trial) {
  std::vector<std::string> texts;
  for (const storage::Flag flag : trial.evidence.flags) {
    const bool is_the_cause = flag == storage::Flag::kTimeLimit && trial.result &&
                              trial.result->cause == search::Cause::kTimeLimit;
    if (!is_the_cause && !words_for(flag).empty()) texts.emplace_back(words_for(flag));
  }
  return texts;
}

std::string describe_result(const storage::Trial& trial) {
  if (!trial.result) return "";
  const search::Result& result = *trial.result;
  const storage::Evidence& evidence = trial.evidence;
  std::vector<std::string> parts;
  if (result.score) parts.push_back(format_score(*result.score, result.score_error));
  if (const auto& phases = result.training.phases; phases && result.outcome == search::Outcome::kOk)
    return phases->end ? "it ran to its end" : "it ran, but could not be brought to its end";
  if (result.peak_memory_mib) parts.push_back(format_memory(*result.peak_memory_mib));
  if (result.cause != search::Cause::kNone) parts.push_back(result.cause.name());
  if (result.memory_growing) parts.emplace_back("memory still growing");
  std::ranges::move(describe_flags(trial), std::back_inserter(parts));
  if (result.stall_period > 0)
    parts.push_back(fmt::format("about 1 step in {} is slow", result.stall_period));
  if (is_paired(trial.config)) parts.emplace_back("measures overlap only");
  if (trial.set_aside) parts.emplace_back("set aside");
  if (trial.out_of_space) parts.emplace_back("no longer a candidate");
  if (result.outcome != search::Outcome::kOk && !evidence.line.empty()) {
    parts.push_back(evidence.rank ? fmt::format("rank {}: {}", *evidence.rank, evidence.line)
                                  : evidence.line);
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace partune::tuner

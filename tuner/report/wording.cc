#include "tuner/report/wording.h"

#include <fmt/format.h>

#include <cmath>

namespace partune::tuner {

std::string format_number(double value) {
  if (std::abs(value) < 1000 || !(std::abs(value) < 1e15)) return fmt::format("{:.4g}", value);
  std::string digits = fmt::format("{:.0f}", std::abs(value));
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
  return value < 0 ? "-" + digits : digits;
}

std::string format_score(double score, std::optional<double> error) {
  if (!error || *error <= 0) return format_number(score);
  return fmt::format("{} ± {}", format_number(score),
                     *error < 10 ? fmt::format("{:.2g}", *error) : format_number(std::round(*error)));
}

std::string format_memory(double mib) {
  return mib < 10'000 ? fmt::format("{:.0f} MiB", mib) : fmt::format("{:.1f} GiB", mib / 1024);
}

std::string format_duration(double seconds) {
  const long long whole = std::llround(seconds);
  if (whole < 60) return fmt::format("{:.1f} s", seconds);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

std::string describe_margin(const search::Margin& margin) {
  std::string text = fmt::format("{:.1f}% {} the runner-up", 100 * std::abs(margin.lead),
                                 margin.lead < 0 ? "behind" : "ahead of");
  if (margin.low && margin.high) {
    text += fmt::format(" (95% interval {:+.1f}% to {:+.1f}%)", 100 * *margin.low, 100 * *margin.high);
  }
  return margin.tie ? "a tie: " + text : text;
}

std::string describe_result(const storage::Trial& trial) {
  if (!trial.result) return "";
  const search::Result& result = *trial.result;
  const storage::Evidence& evidence = trial.evidence;
  std::vector<std::string> parts;
  if (result.score) parts.push_back(format_score(*result.score, result.score_error));
  if (result.peak_memory_mib) parts.push_back(format_memory(*result.peak_memory_mib));
  if (!result.cause.empty()) parts.push_back(result.cause);
  if (result.memory_growing) parts.emplace_back("memory still growing");
  for (const std::string& flag : evidence.flags) {
    if (flag != result.cause) parts.push_back(flag);
  }
  if (trial.set_aside) parts.emplace_back("set aside");
  if (trial.out_of_space) parts.emplace_back("no longer a candidate");
  if (result.outcome != search::Outcome::kOk && !evidence.line.empty()) {
    parts.push_back(evidence.rank ? fmt::format("rank {}: {}", *evidence.rank, evidence.line)
                                  : evidence.line);
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace partune::tuner

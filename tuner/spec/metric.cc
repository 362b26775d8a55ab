#include "tuner/spec/metric.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <cctype>

#include "launcher/text.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {

void check_capture(const std::string& regex, std::string_view example) {
  const RE2 pattern(regex, RE2::Quiet);
  if (!pattern.ok()) {
    throw InputError(fmt::format("\"{}\" is not a regular expression in RE2's syntax: {}", regex,
                                 pattern.error()));
  }
  if (pattern.NumberOfCapturingGroups() != 1) {
    throw InputError(
        fmt::format("\"{}\" has {} groups; it needs exactly one, around the value, as in \"{}\" "
                    "(write any other group as (?:...))",
                    regex, pattern.NumberOfCapturingGroups(), example));
  }
}

void check_metric(const Metric& metric) {
  if (!metric.regex.empty()) check_capture(metric.regex, "speed=([0-9.]+)");
}

std::optional<std::int64_t> parse_average_window(std::string_view text) {
  if (text == "since_start") return 0;
  const std::optional<int> lines = launcher::to_int(text);
  return lines > 0 ? lines : std::nullopt;
}

MetricName::MetricName(const std::string& name) : name_(to_lower(name)) {
  std::ranges::replace_if(
      name_, [](unsigned char letter) { return !std::isalnum(letter) && letter != '/'; }, '_');
  name_ = "_" + name_ + "_";
}

bool MetricName::has(std::initializer_list<std::string_view> parts) const {
  return std::ranges::any_of(parts,
                             [&](auto part) { return name_.find(part) != std::string::npos; });
}

bool counts_steps(const std::string& metric_name, search::Direction direction) {
  const MetricName name(metric_name);
  if (!name.is_speed() || name.has({"sample", "token", "_tok/", "/tok_"})) return false;
  return direction == search::Direction::kMinimize || name.is_step_rate();
}

std::optional<search::Direction> direction_by_name(const std::string& metric_name) {
  using search::Direction;
  if (metric_name == kClockMetric) return Direction::kMinimize;
  const std::string name = to_lower(metric_name);
  const auto has_any = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(words, [&](auto word) { return name.find(word) != name.npos; });
  };
  if (has_any({"per_sec", "per sec", "/sec", "throughput", "flop", "mfu", "ips", "tps", "speed",
               "/s)", "/s/", "wps", "tgs"}) ||
      name.ends_with("/s") || MetricName(name).has({"_per_s_"})) {
    return Direction::kMaximize;
  }
  if (has_any({"time", "latency", "cost", "ms/", "s/it", "s/step"})) return Direction::kMinimize;
  return std::nullopt;
}

bool names_work_of_step(const std::string& setting) {
  const std::string name = to_lower(setting);
  return RE2::PartialMatch(
             name,
             "batch[-_]?(size|sz|tokens)|(^|[-_.])(batch|m?bs|bsz|b)$|accum|max[-_]?(tokens|"
             "sentences)|"
             "tokens[-_]per|block[-_]size|(seq|sequence|context|max|cutoff)[-_]?len") &&
         !RE2::PartialMatch(name, "eval|(^|[-_.])val|test");
}

}  // namespace partune::tuner

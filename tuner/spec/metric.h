#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "search/strategy/history.h"

namespace partune::tuner {

// The metric of a tuner file that names none: seconds from one step line to the next, by our clock.
inline constexpr std::string_view kClockMetric = "seconds per step (timed by partune)";
// The metric of a job that the probe can see: the samples of all the workers together.
inline constexpr std::string_view kProbeMetric = "samples/s (counted by partune)";

// What to read from the logs.
struct Metric {
  std::string name;   // plain text, never a pattern
  std::string regex;  // RE2 with one group around the number; empty to go by the name
  std::string file;   // to read beside the logs; see docs/tuner-file.md for its placeholders
  std::vector<std::string> series;  // further names, whose values are recorded
  // Of a metric that the user declares to be an average: its latest so many values, or 0 for all.
  std::optional<std::int64_t> average_window;

  bool is_timed_by_us() const { return name == kClockMetric; }
  bool is_the_probes() const { return name == kProbeMetric; }
};

// A setting that the script echoes, to check that it took the value that we gave it.
struct ExpectedSetting {
  std::string name;      // for the message
  std::string pattern;   // RE2 with one group around the echoed value
  std::string expected;  // case is ignored, "2" equals "2.0", and "true" equals "1"
};

// Throws InputError, without naming a file, if the regex cannot be used.
void check_metric(const Metric& metric);

// The same for any regex that must have one group. The message offers the example.
void check_capture(const std::string& regex, std::string_view example);

// "since_start" or a number of lines, as Metric::average_window. Nothing for any other text.
std::optional<std::int64_t> parse_average_window(std::string_view text);

// What a metric's name says about its unit.
class MetricName {
 public:
  explicit MetricName(const std::string& name);

  // The name is in lower case, with "_" at both ends and for all punctuation but "/".
  bool has(std::initializer_list<std::string_view> parts) const;

  bool is_speed() const { return !has({"loss", "mem", "ppl", "perplexity"}); }
  bool is_per_second() const { return has({"per_s_", "per_sec", "/s_", "/s/", "/sec"}); }
  bool is_per_gpu() const { return has({"gpu", "device", "card", "_tgs_"}); }
  bool is_step_rate() const { return is_per_second() && has({"step", "iter", "_it/"}); }

 private:
  std::string name_;
};

// Which way is better, if the name tells.
std::optional<search::Direction> direction_by_name(const std::string& metric_name);

// Whether the metric counts or times whole steps, so that it depends on how much work a step is.
bool counts_steps(const std::string& metric_name, search::Direction direction);

// Whether a setting of that name may change how much work a step is, as a batch size does.
bool names_work_of_step(const std::string& setting);

}  // namespace partune::tuner

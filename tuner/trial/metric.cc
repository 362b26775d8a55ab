#include "tuner/trial/metric.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include "tuner/input_error.h"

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
                    "(write any other as (?:...))",
                    regex, pattern.NumberOfCapturingGroups(), example));
  }
}

void check_metric(const Metric& metric) {
  if (!metric.regex.empty()) check_capture(metric.regex, "speed=([0-9.]+)");
}

}  // namespace partune::tuner

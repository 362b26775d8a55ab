#pragma once

#include <string>
#include <string_view>

namespace partune::tuner {

// What to read from the logs.
struct Metric {
  std::string name;   // plain text, never a pattern
  std::string regex;  // RE2 with one group around the number; empty to go by the name
};

// Throws InputError, without naming a file, if the regex cannot be used.
void check_metric(const Metric& metric);

// The same for any regex that must have one group. The message offers the example.
void check_capture(const std::string& regex, std::string_view example);

}  // namespace partune::tuner

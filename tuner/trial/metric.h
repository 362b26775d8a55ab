#pragma once

#include <string>
#include <string_view>

namespace partune::tuner {

// What to read from the logs.
struct Metric {
  std::string name;   // plain text, never a pattern
  std::string regex;  // RE2 with one group around the number; empty to go by the name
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

}  // namespace partune::tuner

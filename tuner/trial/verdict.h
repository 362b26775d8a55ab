// All that is known of a trial once it has ended.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "search/strategy/history.h"

namespace partune::tuner {

struct Verdict {
  search::Result result;
  std::optional<int> rank;       // whose log or exit decided the outcome
  std::string evidence;          // the deciding line, printable
  std::optional<int> exit_code;  // of the first worker to fail by itself; negative: a signal
  std::string memory_kind;       // of the peak: "reserved", "allocated", "resident" or "device"
  std::optional<double> log_memory_mib;        // the peak that the logs printed
  std::optional<double> device_memory_mib;     // the peak that the vendor's tool saw
  std::vector<search::Sample> samples;         // one per step
  std::vector<std::string> flags;              // "few_samples", "disturbed", "time_limit", ...
  std::vector<std::string> metric_names_seen;  // with no_metric, the likeliest first
};

}  // namespace partune::tuner

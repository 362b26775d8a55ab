#include "tuner/report/device_caveats.h"

#include <fmt/core.h>

#include <algorithm>

namespace partune::tuner {
namespace {

// "in 2 of 9 trials (trial 7: what was seen)", of the last of them; empty if there is none.
std::string describe_trials_with(std::string storage::Evidence::* note,
                                 const std::vector<storage::Trial>& trials) {
  const storage::Trial* last = nullptr;
  int count = 0;
  for (const storage::Trial& trial : trials) {
    if (!trial.counts() || (trial.evidence.*note).empty()) continue;
    last = &trial;
    ++count;
  }
  if (last == nullptr) return "";
  return fmt::format("in {} of {} trials (trial {}: {})", count,
                     std::ranges::count_if(trials, &storage::Trial::counts), last->id,
                     last->evidence.*note);
}

bool ran_out_beside_others(const storage::Trial& trial) {
  return trial.counts() && trial.result && trial.result->outcome == search::Outcome::kOom &&
         !trial.evidence.device_load.empty();
}

}  // namespace

std::vector<std::string> device_caveats(const std::vector<storage::Trial>& trials) {
  std::vector<std::string> lines;
  if (const auto when = describe_trials_with(&storage::Evidence::device_load, trials);
      !when.empty()) {
    lines.push_back(fmt::format(
        "other processes used the devices {}, so the scores and the memory to spare may not hold; "
        "tune again when the devices are free{}",
        when,
        std::ranges::any_of(trials, ran_out_beside_others)
            ? ". Candidates that ran out of memory may fit then, and --retry oom tries them again"
            : ""));
  }
  if (const auto when = describe_trials_with(&storage::Evidence::throttling, trials);
      !when.empty()) {
    lines.push_back(fmt::format(
        "a device was throttled {}, which may have changed the scores; check its cooling and power",
        when));
  }
  return lines;
}

}  // namespace partune::tuner

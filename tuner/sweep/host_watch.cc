#include "tuner/sweep/host_watch.h"

#include <algorithm>

namespace partune::tuner {
namespace {

using search::Outcome;

constexpr int kFailuresInARow = 3;

}  // namespace

void HostWatch::record(const storage::Trial& trial, const std::vector<std::string>& hosts,
                       const std::string& blamed_host) {
  for (const std::string& host : hosts) streaks_[host].host = host;
  const Outcome outcome = trial.result->outcome;
  if (outcome == Outcome::kInterrupted) return;
  const bool is_check = trial.purpose == search::Purpose::kVerify;
  const std::optional<std::string> checked = suspect();
  const bool may_be_the_hosts = outcome == Outcome::kError || outcome == Outcome::kCommError;
  if (may_be_the_hosts && !blamed_host.empty()) {
    Streak& streak = streaks_[blamed_host];
    streak.trial_ids.push_back(trial.id);
    streak.hardware_faults += trial.result->cause == "hardware_fault";
    streak.failed_known_good |= is_check && std::ssize(streak.trial_ids) > kFailuresInARow;
  }
  // A check settles the suspicion either way, so that it is not made again and again.
  for (auto& [host, streak] : streaks_) {
    const bool is_cleared =
        is_check ? host == checked : outcome == Outcome::kOk && std::ranges::count(hosts, host) > 0;
    if (is_cleared && !streak.failed_known_good) streak = {host};
  }
}

std::optional<std::string> HostWatch::suspect() const {
  for (const auto& [host, streak] : streaks_) {
    if (streaks_.size() > 1 && std::ssize(streak.trial_ids) >= kFailuresInARow) return host;
  }
  return std::nullopt;
}

std::optional<HostWatch::Streak> HostWatch::culprit() const {
  for (const auto& [host, streak] : streaks_) {
    if (streak.failed_known_good || streak.hardware_faults >= kFailuresInARow) return streak;
  }
  return std::nullopt;
}

}  // namespace partune::tuner

#include "tuner/sweep/accidents.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace partune::tuner {
namespace {

using search::Cause;
using search::Outcome;
using storage::Trial;

constexpr int kCommErrorRetries = 2;
constexpr int kFailuresInARow = 3;

bool ended_as(const Trial* trial, Outcome outcome) {
  return trial->result && trial->result->outcome == outcome;
}

bool was_disturbed(const Trial* trial) { return trial->evidence.has(storage::Flag::kDisturbed); }

}  // namespace

void claim_own_memory(Trial& trial, const std::vector<Trial>& trials) {
  constexpr double kMostVariation = 1.5;
  storage::Evidence& evidence = trial.evidence;
  if (!evidence.unlisted_memory_mib) return;
  const auto shows_as_much = [&](const Trial& other) {
    const double mib = other.evidence.unlisted_memory_mib.value_or(0);
    return *evidence.unlisted_memory_mib <= kMostVariation * mib;
  };
  const auto proves_it = [&](const Trial& other) {
    return shows_as_much(other) && (other.id == trial.retry_of || !was_disturbed(&other));
  };
  if (std::ranges::none_of(trials, proves_it)) return;
  std::erase(evidence.flags, storage::Flag::kDisturbed);
  if (evidence.has(storage::Flag::kSharedDevice)) return;
  evidence.device_load.clear();
  trial.result->device_oom = trial.result->cause == Cause::kGpuOom;
}

bool deserves_retry(const Trial& trial, const std::vector<Trial>& trials) {
  if (ended_as(&trial, Outcome::kInterrupted)) return true;
  const std::vector<const Trial*> chain = attempts(trial, trials);
  if (ended_as(&trial, Outcome::kCommError)) {
    const auto is_comm_error = [](const Trial* each) {
      return ended_as(each, Outcome::kCommError);
    };
    return std::ranges::count_if(chain, is_comm_error) <= kCommErrorRetries;
  }
  return was_disturbed(&trial) && std::ranges::count_if(chain, was_disturbed) == 1;
}

int interruptions_in_a_row(const Trial& trial, const std::vector<Trial>& trials) {
  int count = 0;
  for (const Trial* attempt : attempts(trial, trials)) {
    if (attempt->run_id != trial.run_id || !ended_as(attempt, Outcome::kInterrupted)) break;
    ++count;
  }
  return count;
}

const Trial* next_retry(const std::vector<Trial>& trials) {
  std::unordered_set<std::int64_t> retried;
  for (const Trial& trial : trials) {
    if (trial.retry_of) retried.insert(*trial.retry_of);
  }
  const auto owed = std::ranges::find_if(trials, [&](const Trial& trial) {
    return trial.set_aside && !trial.out_of_space && !retried.contains(trial.id);
  });
  return owed == trials.end() ? nullptr : &*owed;
}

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
    streak.hardware_faults += trial.result->cause == Cause::kHardwareFault;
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

#include "tuner/sweep/retries.h"

#include <algorithm>
#include <unordered_set>

namespace partune::tuner {
namespace {

using search::Outcome;
using storage::Trial;

constexpr int kCommErrorRetries = 2;

// The trial, then its earlier attempts, newest first.
std::vector<const Trial*> attempts(const Trial& trial, const std::vector<Trial>& trials) {
  std::vector<const Trial*> chain{&trial};
  while (chain.back()->retry_of) {
    const auto earlier = std::ranges::lower_bound(trials, *chain.back()->retry_of, {}, &Trial::id);
    if (earlier == trials.end() || earlier->id >= chain.back()->id) break;
    chain.push_back(&*earlier);
  }
  return chain;
}

bool ended_as(const Trial* trial, Outcome outcome) {
  return trial->result && trial->result->outcome == outcome;
}

bool was_disturbed(const Trial* trial) {
  return std::ranges::count(trial->evidence.flags, "disturbed") > 0;
}

}  // namespace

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

}  // namespace partune::tuner

#include "storage/records.h"

#include <algorithm>
#include <unordered_map>

namespace partune::storage {

const Trial& find_trial(const std::vector<Trial>& trials, std::int64_t id) {
  return *std::ranges::lower_bound(trials, id, {}, &Trial::id);
}

search::History history_of(const std::vector<Trial>& trials) {
  std::unordered_map<std::int64_t, search::Purpose> purposes;
  search::History history;
  history.reserve(trials.size());
  for (const Trial& trial : trials) {
    const search::Purpose purpose = trial.retry_of ? purposes[*trial.retry_of] : trial.purpose;
    purposes[trial.id] = purpose;
    if (trial.counts()) history.push_back({trial.id, trial.config, purpose, trial.result});
  }
  return history;
}

}  // namespace partune::storage

#include "storage/records.h"

#include <unordered_map>

namespace partune::storage {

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

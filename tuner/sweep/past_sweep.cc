#include "tuner/sweep/past_sweep.h"

#include "storage/reader.h"
#include "tuner/input_error.h"

namespace partune::tuner {

search::PastSweep load_past_sweep(const std::filesystem::path& database) {
  const storage::Reader reader(database);
  search::History history = storage::history_of(reader.trials());
  std::erase_if(history, [](const search::Observation& trial) { return !trial.result; });
  const std::vector<storage::Run> runs = reader.runs();
  if (history.empty() || runs.empty()) {
    throw InputError(database.string() + " holds no finished trial; name another sweep's database");
  }
  return {runs.back().model, runs.back().hardware, runs.back().goal.direction, std::move(history)};
}

}  // namespace partune::tuner

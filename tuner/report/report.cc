#include "tuner/report/report.h"

#include <algorithm>

#include "tuner/input_error.h"

namespace partune::tuner {

const search::Standing* Report::winner() const {
  return ranking.standings.empty() ? nullptr : &ranking.standings.front();
}

const storage::Trial& Report::trial(std::int64_t id) const {
  return *std::ranges::lower_bound(trials, id, {}, &storage::Trial::id);
}

std::filesystem::path Report::log_dir(const storage::Trial& trial) const {
  return (std::filesystem::absolute(database).parent_path() / trial.site.log_dir).lexically_normal();
}

std::vector<std::string> Report::best_command() const {
  if (best_launches.empty()) return {};
  std::vector<std::string> words = best_launches.front().program;
  std::ranges::copy(best_launches.front().script_args, std::back_inserter(words));
  return words;
}

Report make_report(const storage::Reader& reader, const std::filesystem::path& database) {
  const std::vector<storage::Run> runs = reader.runs();
  if (runs.empty()) {
    throw InputError(database.string() + " holds no sweep yet; start one with `partune launch`");
  }
  Report report{database, runs.back(), reader.trials(), reader.pruned(), reader.static_rule_counts()};
  for (const storage::Run& run : runs) report.search_s += run.search_s;
  report.ranking = search::rank_candidates(storage::history_of(report.trials), report.run.goal);
  if (const search::Standing* winner = report.winner()) {
    report.best_launches = reader.launches(winner->typical_trial_id);
    std::erase_if(report.best_launches, [](const storage::Launch& each) { return !each.is_final; });
  }
  return report;
}

}  // namespace partune::tuner

// A sweep's results as Paddle's tuner writes them, for the scripts that read those.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "search/strategy/ranking.h"
#include "storage/records.h"

namespace partune::tuner {

// How error_info begins in the row of a candidate that has a score and still must not win.
inline constexpr std::string_view kBarredMark = "Cannot win: ";

// Columns that only some sweeps have, and that the record does not hold.
struct HistoryExtras {
  std::map<std::string, double> estimated_memory_mib;  // by Config::identity()
  std::function<std::optional<double>(const storage::Trial&)> allocated_peak_mib;
  std::function<std::vector<search::Setting>(const storage::Trial&)> last_cells;
};

// A row for each candidate that ran, its repeats pooled: the winner first, failures last.
// Imported rows come back as they were, under their own header.
std::string render_history_csv(const std::string& metric_name,
                               const std::vector<storage::Trial>& trials,
                               const search::Ranking& ranking, const HistoryExtras& extras);

// The rows of the standings alone, in their order.
std::string render_standings_csv(const std::string& metric_name,
                                 const std::vector<storage::Trial>& trials,
                                 const search::Ranking& ranking, const HistoryExtras& extras);

// The winner's row as one line of JSON, spaced as Python does it. The ranking must have a winner.
std::string render_best_line(const std::string& metric_name,
                             const std::vector<storage::Trial>& trials,
                             const search::Ranking& ranking);

}  // namespace partune::tuner

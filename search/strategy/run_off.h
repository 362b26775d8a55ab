// Repeats that confirm the winner: they measure the cluster's noise and drift, give the leaders a
// longer look, run the winner and the baseline in turn, and go on while a rival may well be better
// and more runs are likely to show it.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "search/strategy/ranking.h"
#include "search/strategy/strategy.h"

namespace partune::search {

// The repeats that are due as things stand, the first first; empty when the run-off is over or
// needless. `disappointments` are trials whose poor score may have been an accident.
std::vector<Decision> due_repeats(const History& history, const Ranking& ranking,
                                  std::span<const std::int64_t> disappointments,
                                  const Problem& problem);

// Those of them that the budget has room for.
std::vector<Decision> affordable_repeats(const History& history, const Ranking& ranking,
                                         std::span<const std::int64_t> disappointments,
                                         const Problem& problem, const Budget& budget);

// Whether the rest of the budget should be kept for this round of them.
bool is_reserved(const std::vector<Decision>& round, const History& history, const Budget& budget);

double typical_duration_s(const History& history);  // of a trial that works; 0 before the first

// The strategy, and then a run-off. The problem must outlive it.
std::unique_ptr<Strategy> with_run_off(std::unique_ptr<Strategy> strategy, const Problem& problem);

}  // namespace partune::search

// Repeats of the leaders, until they are told apart or shown to be tied.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "search/strategy/ranking.h"

namespace partune::search {

// What is left of the current round, in the order in which to run it; empty when the run-off is
// over or needless. `disappointments` are trials whose poor score may have been an accident.
std::vector<Config> run_off_round(const History& history, const Ranking& ranking,
                                  std::span<const std::int64_t> disappointments,
                                  const Problem& problem);

}  // namespace partune::search

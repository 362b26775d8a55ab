// Repeats of the leaders, until they are told apart or shown to be tied.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "search/strategy/ranking.h"

namespace partune::search {

// The leaders' next round, in the order in which to run them; empty when the run-off is over or
// needless. Leaders that are surely within `tolerance` of each other are not run a second time.
std::vector<Config> run_off_round(const History& history, const Ranking& ranking,
                                  Direction direction, double tolerance);

}  // namespace partune::search

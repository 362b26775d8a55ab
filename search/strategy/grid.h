// Paddle's grid search: its order and its history rules.
#pragma once

#include <memory>
#include <vector>

#include "search/strategy/strategy.h"

namespace partune::search {

// The candidates as grid would start on them: after schedule_prior and need_baseline.
std::vector<Config> grid_order(const Problem& problem);

std::unique_ptr<Strategy> make_grid(const Problem& problem);

}  // namespace partune::search

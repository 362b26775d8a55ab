// The strategies of gbs and dp_estimation. They make sense only for the candidates that
// make_plan() lists for them, so a recorded sweep cannot be replayed with them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "search/strategy/strategy.h"
#include "storage/records.h"

namespace partune::tuner {

// One of those two, or whichever search::make_strategy() gives.
std::unique_ptr<search::Strategy> make_any_strategy(const search::Problem& problem);

// What gbs hands on: the largest batch that worked below the first that did not.
std::optional<std::int64_t> batch_found(const std::vector<storage::Trial>& trials);

}  // namespace partune::tuner

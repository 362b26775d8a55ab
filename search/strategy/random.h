// Every candidate, in an order that the seed decides: the baseline for any other strategy.
#pragma once

#include <memory>

#include "search/strategy/strategy.h"

namespace partune::search {

std::unique_ptr<Strategy> make_random(const Problem& problem);

}  // namespace partune::search

// Tries every candidate once, in the order listed, and prunes nothing.
#pragma once

#include <memory>

#include "search/strategy/strategy.h"

namespace partune::search {

std::unique_ptr<Strategy> make_customize(const Problem& problem);

}  // namespace partune::search

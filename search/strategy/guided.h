// The default search: it tries what the fitted models expect to gain most, stops when little is
// left to gain, and ends with a run-off. See docs/search.md.
#pragma once

#include <memory>

#include "search/strategy/strategy.h"

namespace partune::search {

std::unique_ptr<Strategy> make_guided(const Problem& problem);

}  // namespace partune::search

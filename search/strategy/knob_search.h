// The search of a problem that has knobs. After the baseline come the likeliest knobs, then the
// candidates under those, the knobs again on the best candidate, candidates that may fit once
// memory is freed, the offers, and the run-off.
#pragma once

#include <memory>

#include "search/strategy/strategy.h"

namespace partune::search {

// The problem must outlive it. While that has no knobs, `plain` decides.
std::unique_ptr<Strategy> with_knobs(std::unique_ptr<Strategy> plain, const Problem& problem);

}  // namespace partune::search

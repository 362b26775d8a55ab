#pragma once

#include <filesystem>

#include "search/strategy/strategy.h"

namespace partune::tuner {

// A database's finished trials, for a warm start or a replay. Throws storage::OpenError, or
// InputError if it has none.
search::PastSweep load_past_sweep(const std::filesystem::path& database);

}  // namespace partune::tuner

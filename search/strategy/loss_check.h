// Finds the candidates that do not train as the others do, by their loss at the same steps.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "search/strategy/history.h"

namespace partune::search {

enum class LossFault {
  kNone,
  kZero,
  kNotFalling,
  kOffLevel,
  kDisputed,  // the curves lie on several levels, and none has a majority
};

// One for each curve. Another seed or order of the data is no fault.
std::vector<LossFault> find_loss_faults(std::span<const Curve* const> curves);

}  // namespace partune::search

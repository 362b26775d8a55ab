// Steps differ with their data, and trials differ in which steps they count. Where runs rise and
// fall together, this compares them at the steps that they share.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "search/strategy/history.h"

namespace partune::search {

struct Alignment {
  double cost = 1;  // of the run at the steps of the longest one, with that of its score as 1
  std::optional<double> error;  // relative, without what the data adds; nothing if it is as it was
};

// Beside each trial. All have a score.
std::vector<Alignment> align_steps(std::span<const Observation* const> trials);

// False if one ended within the other's warm-up.
bool share_steady_steps(const Result& one, const Result& other);

// That of the later half of its steady steps, with the score's as 1; 1 if there are too few.
double late_cost(const Result& result);

}  // namespace partune::search

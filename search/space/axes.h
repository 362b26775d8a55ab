// The loops that list candidates: which values each dimension takes, and in what order.
#pragma once

#include <vector>

#include "search/space/space.h"

namespace partune::search {

struct Axis {
  Dim dim;
  std::vector<int> values;
};

// Outermost first. A dimension that stays unset has no axis.
std::vector<Axis> make_axes(const SpaceSpec& spec, const ModelShape& model,
                            const Hardware& hardware);

}  // namespace partune::search

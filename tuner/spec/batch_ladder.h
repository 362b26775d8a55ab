// The candidates of the search for a batch size (gbs): one layout, with a micro batch that doubles.
#pragma once

#include <cstdint>

#include "tuner/spec/problem.h"

namespace partune::tuner {

// The sweep whose candidates are the layouts that the ladder may stand on.
Spec layouts_spec(const Spec& spec, const search::Hardware& hardware);

// Replaces the candidates of that sweep by the rungs, in rising order, on the most even layout.
void keep_ladder(const Spec& spec, Plan& plan);

// The main sweep, once the batch has been found.
Spec with_batch(Spec spec, std::int64_t global_batch_size);

}  // namespace partune::tuner

// memory_estimation_tool: the user's own program, asked about each candidate.
#pragma once

#include "tuner/spec/problem.h"

namespace partune::tuner {

// Records every estimate, and rules out the candidates that exceed the limit. Throws InputError.
void apply_estimator(const MemoryEstimator& estimator, Plan& plan);

}  // namespace partune::tuner

// Finds what is wrong with any sweep of a batch before the first one runs.
#pragma once

#include "tuner/batch/script.h"

namespace partune::tuner {

// Gives each a dry run, and prints each warning once. Throws InputError, naming the bad sweeps.
void check_sweeps(const Batch& batch, Engine engine);

}  // namespace partune::tuner

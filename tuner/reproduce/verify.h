// Measures a recorded trial again.
#pragma once

#include "launcher/launch.h"
#include "tuner/reproduce/recipe.h"

namespace partune::tuner {

// Throws InputError if the recipe has no score to hold a new one against.
void check_verifiable(const Recipe& recipe);

// Launches the job, reads the logs in options.log_dir, which must hold no others, and stops it as a
// sweep would. Prints the verdict and returns the exit code: 1 if the score is off by more than the
// tolerance, a fraction, or if there is none.
int verify(const Recipe& recipe, const launcher::LaunchOptions& options,
           const launcher::CommandForNode& command, double tolerance);

}  // namespace partune::tuner

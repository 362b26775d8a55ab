// Measures a recorded trial again.
#pragma once

#include "launcher/launch.h"
#include "tuner/command/confinement.h"
#include "tuner/reproduce/recipe.h"

namespace partune::tuner {

// Throws InputError if the recipe has no score to hold a new one against.
void check_verifiable(const Recipe& recipe);

// Runs it as a sweep would, with the launch that `install` has written for each node. Prints the
// verdict and returns the exit code: 1 if the score is worse by more than the tolerance, a
// fraction, or if there is none.
int verify(const Recipe& recipe, const launcher::LaunchOptions& options,
           const Confinement& confinement, const std::filesystem::path& views,
           const std::function<storage::Launch(int node)>& install, double tolerance);

}  // namespace partune::tuner

// Simulated nodes share a disk, but each expects an output directory of its own.
#pragma once

#include "launcher/launch.h"

namespace partune::tuner {

// For a plain launch whose argument files name an output_dir: each node gets copies, under the log
// directory, that name its own. Empty where there is no such file, which leaves it to the launcher.
launcher::CommandForNode with_output_for_each_node(const launcher::LaunchOptions& options);

}  // namespace partune::tuner

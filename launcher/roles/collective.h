// Cluster -> this machine's workers, for the modes in which all workers are alike.
#pragma once

#include <vector>

#include "launcher/cluster/cluster.h"
#include "launcher/roles/command.h"

namespace partune::launcher {

// With Paddle's variables and torchrun's; with options.legacy, the legacy launcher's and
// torchrun's.
std::vector<Worker> collective_workers(const LaunchOptions& options, const Cluster& cluster,
                                       const CommandForNode& command = {});

}  // namespace partune::launcher

// Cluster -> this machine's workers, for the modes in which all workers are alike.
#pragma once

#include <vector>

#include "launcher/cluster/cluster.h"
#include "launcher/roles/command.h"

namespace partune::launcher {

// With Paddle's variables, current or legacy, and torchrun's.
std::vector<Worker> collective_workers(const LaunchOptions& options, const Cluster& cluster,
                                       const CommandForNode& command = {});

std::vector<Worker> rpc_workers(const LaunchOptions& options, const Cluster& cluster,
                                const CommandForNode& command = {});

// The process that plans for --auto_parallel_config before the workers start.
Worker planning_worker(const LaunchOptions& options, const Cluster& cluster,
                       const CommandForNode& command = {});

}  // namespace partune::launcher

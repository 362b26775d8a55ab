// Cluster -> this node's servers and trainers.
#pragma once

#include <vector>

#include "launcher/cluster/cluster.h"
#include "launcher/roles/command.h"

namespace partune::launcher {

std::vector<Worker> ps_workers(const LaunchOptions& options, const Cluster& cluster,
                               const CommandForNode& command = {});

// The legacy launcher's ps and ps-heter, with coordinators and heterogeneous stages.
std::vector<Worker> legacy_ps_workers(const LaunchOptions& options, const Cluster& cluster,
                                      const CommandForNode& command = {});

}  // namespace partune::launcher

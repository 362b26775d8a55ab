// The launcher's front door: from options to workers, and from workers to an exit code.
#pragma once

#include <string>
#include <vector>

#include "launcher/options.h"
#include "launcher/process/job.h"
#include "launcher/roles/command.h"

namespace partune::launcher {

// The size of the job as this node sees it, found without opening a connection.
struct JobShape {
  int nodes = 1;  // simulated ones included
  int devices_per_node = 1;
  bool has_remote_nodes = false;
  std::string device_kind;  // "cpu", "gpu", "xpu", "npu", ...
  // Those in use on this machine, as the vendor's tool has them.
  std::vector<std::string> device_labels;
};
JobShape job_shape(const LaunchOptions& options);

// The collective workers of a job that has no remote nodes, on fresh ports.
std::vector<Worker> local_workers(const LaunchOptions& options, const CommandForNode& command);

// Runs the job to its end, in whichever mode the options select, and returns its exit code.
int launch(const LaunchOptions& options, const CommandForNode& command = {});

}  // namespace partune::launcher

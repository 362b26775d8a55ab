// The files of a launch that belong to no one worker.
#pragma once

#include <filesystem>
#include <vector>

#include "launcher/cluster/cluster.h"
#include "launcher/process/descriptor.h"
#include "launcher/process/job.h"

namespace partune::launcher {

class JobFiles {
 public:
  // Makes the log directory and this node's own log. Throws UsageError if it cannot.
  explicit JobFiles(const LaunchOptions& options);
  ~JobFiles();  // removes gloo's temporary folder

  // Whether another node of the cluster writes to our log directory under the same names.
  bool shares_log_dir(const Cluster& cluster, const Worker& first_worker);

  // Call it before each start of the workers.
  void record(const Cluster& cluster, const std::vector<Worker>& workers) const;

  std::filesystem::path gpu_log(const Cluster& cluster) const;  // empty if there is to be none

 private:
  std::filesystem::path node_log(const std::string& pod_name) const;

  const LaunchOptions& options_;
  Descriptor node_log_;
  Descriptor lock_;
};

}  // namespace partune::launcher

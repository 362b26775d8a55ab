// A batch's jobs in Slurm's queue. They are known by the paths of their scripts, so no record of
// job ids can be lost or go stale. All throw std::runtime_error with what Slurm said.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace partune::tuner {

struct QueuedJob {
  std::string id;
  std::string state;  // Slurm's: PENDING, RUNNING, COMPLETING, ...
  std::string name;
  std::string sweep;
};

std::vector<QueuedJob> queued_jobs(const std::filesystem::path& batch_folder);

// Returns the job's id.
std::string submit_job(const std::filesystem::path& script);

void cancel_jobs(std::span<const QueuedJob> jobs);

}  // namespace partune::tuner

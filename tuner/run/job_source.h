// Where each node's part of a trial comes from: a sweep, or the record of one.
#pragma once

#include <string>
#include <vector>

#include "storage/records.h"
#include "tuner/command/confinement.h"
#include "tuner/run/allocation.h"
#include "tuner/run/nodes/messages.h"
#include "tuner/spec/metric.h"

namespace partune::tuner {

inline constexpr double kUsualNodeWaitS = 60;  // for a lost node

inline int workers_per_replica(const search::Config& config) {
  return config.has_layout() ? config.gpu_count() / config.data_parallel_size() : 1;
}

// One trial, or the real job, as one machine runs it.
struct NodeJob {
  Allocation::Share share;                // its options name the folder for the logs
  std::vector<storage::Launch> launches;  // for this node, or for each simulated one
  Metric metric;
  std::string step_time_label;  // to be read beside the metric; empty if none
  std::vector<ExpectedSetting> echoes;
  bool on_cpu = false;
  bool has_probe = false;
  std::string probe_study;  // what it looks into beside the steps, if anything
  bool is_rehearsal = false;
  int workers_per_replica = 1;
  std::filesystem::path site_folder;  // that of its Site
  bool keeps_output = false;
  Confinement confinement;
  std::filesystem::path views;  // the home of its private view
  std::string view_name;        // the same on all of its nodes

  // For the record.
  std::string name;
  int name_count = 1;
  std::int64_t global_batch_size = 0;
  std::vector<storage::Launch> final_launches;

  // The hub is offline for trials, which is its only switch against uploads.
  void let_download() {
    for (storage::Launch& launch : launches) launch.env.erase("HF_HUB_OFFLINE");
  }
};

class JobSource {
 public:
  virtual ~JobSource() = default;

  virtual const Allocation& allocation() const = 0;
  virtual Hello introduction() const = 0;  // what the nodes compare

  // Without the nodes' ports.
  virtual Assignment assign(std::int64_t trial_id, const search::Config& config,
                            Slot slot) const = 0;

  // Of an assignment that came from the leader. Throws std::runtime_error if there is none here.
  virtual const search::Config& candidate_of(const Assignment& assignment) = 0;

  // Makes the job's folder and writes its argument files. `node` counts within the slot.
  enum class Role { kLeadingTrial, kFollowingTrial, kFollowingRealJob };
  virtual NodeJob set_up(const Assignment& assignment, const search::Config& config, int node,
                         Role role) = 0;

  // True if the source runs the real job by itself once the nodes have parted, as by a script.
  virtual bool takes_real_job(const NodeJob& /*job*/) { return false; }

  // On a node that followed, once the leader has given everyone's exit code and its reason.
  virtual void dismissed(int /*exit_code*/, const std::string& /*reason*/, bool /*saw_metric*/) {}
};

}  // namespace partune::tuner

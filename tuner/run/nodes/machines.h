// The machines that trials run on, as the deciding one sees them. The base class is this machine
// alone; on several nodes, the one that leads speaks to the others through the same calls.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "launcher/process/job.h"
#include "tuner/run/job_source.h"

namespace partune::tuner {

class Machines {
 public:
  virtual ~Machines() = default;

  virtual int self() const { return 0; }
  virtual std::string host(int node) const;
  virtual std::string label(int node) const { return host(node); }  // unique, even if names are not

  // Sets the other machines going, and returns this one's workers, which may be none.
  virtual std::vector<launcher::Worker> assign(const Assignment& assignment, const NodeJob& job);
  virtual void order_stop(std::int64_t /*trial_id*/, StopReason /*reason*/) {}
  virtual void forget(std::int64_t /*trial_id*/) {}  // once its workers are gone everywhere

  virtual std::vector<Bulletin> receive() { return {}; }  // each node's in the order sent
  virtual std::vector<int> event_fds() { return {}; }

  // Why a machine is missing, if one is. The first time, the others are told to meet again.
  virtual std::optional<std::string> loss() { return std::nullopt; }
  virtual void regroup() {}  // throws as NodeGroup::regroup()

  // Each of these ends the others' part. The first returns the job's exit code, and the second
  // leaves the job to each node's JobSource.
  virtual int run_real_job(const Assignment& assignment, const NodeJob& job);
  virtual void leave_real_job(const Assignment& /*assignment*/, const NodeJob& /*job*/) {}
  virtual void dismiss(int /*exit_code*/, const std::string& /*reason*/) {}
};

struct NodeWaits {
  double lost_node_s;
  std::optional<double> first_meeting_s;  // instead of --join_timeout
};

// Meets the other nodes, if there are any. One of them calls `decide`, and the others run what it
// assigns until it dismisses them or throws. Returns the exit code.
int decide_or_follow(JobSource& source, NodeWaits waits,
                     const std::function<int(Machines&)>& decide);

}  // namespace partune::tuner

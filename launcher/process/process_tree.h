// Programs and all that they start, held by a keeper process. Job documents the guarantees.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "launcher/process/descriptor.h"
#include "launcher/process/job.h"
#include "launcher/process/keeper.h"

namespace partune::launcher {

class ProcessTree {
 public:
  // Each program needs an output descriptor of its own, which the caller may close afterwards.
  // What outlives SIGKILL for `kill_wait_s` is left behind.
  ProcessTree(std::span<const Program> programs, double leftover_grace_s,
              const Tracing& tracing = {}, double kill_wait_s = 10);
  ProcessTree(const ProcessTree&) = delete;
  ~ProcessTree();

  int event_fd() const { return channel_.get(); }
  std::vector<WorkerExit> poll();
  void order(const KeeperOrder& order) const;

  // The processes that Tracing::holds has held up to the last poll(), each once.
  std::vector<Held> take_held() { return std::exchange(held_, {}); }
  void resume(pid_t held) const { order({.held_pid = held}); }
  void replace(pid_t held, const Program& program, bool ends_trace) const;  // see KeeperOrder

  const std::vector<Leftover>& leftovers() const { return leftovers_; }
  bool finished() const { return keeper_ == 0; }
  std::vector<pid_t> process_ids() const;

 private:
  void reap_keeper();

  Descriptor channel_;
  pid_t keeper_ = 0;
  std::vector<Held> held_;
  std::vector<Leftover> leftovers_;
  std::map<std::size_t, pid_t> unfinished_;  // by program; 0 until it has started
};

}  // namespace partune::launcher

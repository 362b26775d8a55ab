// Runs a list of workers to its end, for every mode.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "launcher/process/job.h"
#include "launcher/process/signals.h"

namespace partune::launcher {

struct Ending {
  enum class Cause {
    kCompleted,
    kWorkerFailed,
    kSignalled,
    kPeer,  // another node failed, left, came or is lost
  };
  enum class NodeChange { kNone, kCame, kWent };
  Cause cause = Cause::kCompleted;
  int exit_code = 0;
  std::string reason;
  NodeChange node_change = NodeChange::kNone;  // if that is the reason, and not a failure
};

// The other nodes, as the supervisor sees them.
class Peers {
 public:
  virtual ~Peers() = default;
  virtual int event_fd() const = 0;          // readable once there is news
  virtual std::optional<Ending> news() = 0;  // a reason to stop
  // That this node is stopping, and why. Does not block.
  virtual void tell(const Ending& ending) = 0;
};

// How a signal ends a job; nothing for USR1 and USR2, which are the workers' business.
std::optional<Ending> ending_by_signal(int signal);

// Shows the chosen workers' output, and reports the first failure. Nothing is left running, but for
// what workers that all succeeded have detached. At least one worker must not merely serve the
// others.
Ending supervise(std::span<const Worker> workers, const LaunchOptions& options,
                 SignalQueue& signals, Peers* peers = nullptr);

}  // namespace partune::launcher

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
    kWorkerFailed,  // here or on another node
    kSignalled,
    kNodesChanged,  // one came, or is lost
  };
  Cause cause = Cause::kCompleted;
  int exit_code = 0;
  std::string reason;
};

// The other nodes, as the supervisor sees them.
class Peers {
 public:
  virtual ~Peers() = default;
  virtual int event_fd() const = 0;             // readable when there may be news
  virtual std::optional<Ending> news() = 0;     // a reason to stop
  virtual void tell(const Ending& ending) = 0;  // this node's own; does not block
};

// How a signal ends a job; nothing for USR1 and USR2, which are the workers' business.
std::optional<Ending> ending_by_signal(int signal);

// Shows the first worker's output, and reports the first failure. Nothing is left running.
Ending supervise(std::span<const Worker> workers, const LaunchOptions& options,
                 SignalQueue& signals, Peers* peers = nullptr);

}  // namespace partune::launcher

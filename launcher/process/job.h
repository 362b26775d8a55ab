// A group of worker processes that succeed, fail and stop together.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "launcher/options.h"
#include "launcher/process/leftovers.h"
#include "launcher/process/tracing.h"

namespace partune::launcher {

struct Worker {
  std::vector<std::string> argv;
  Environment env;  // what we set, on top of the inherited environment
  std::filesystem::path log;
  int rank = 0;
  int node = 0;
  int local_rank = 0;
  std::string role = "rank";                // with the rank, its name in messages
  bool serves_others = false;               // is stopped once the other workers have ended
  std::filesystem::path env_log;            // where to list the environment; empty for nowhere
  std::shared_ptr<const void> port_claims;  // keeps other launchers off its ports
  std::filesystem::path error_log;          // where its stderr goes, if not to the log
};

struct WorkerExit {
  std::size_t worker = 0;    // index into the job's workers
  int code = 0;              // negative: ended by that signal
  bool after_stop = false;   // stop() had been called, so this says nothing about the worker
  bool with_keeper = false;  // somebody killed the keeper, and the worker went with it
};

// How long a device's driver may hold up a process: a vendor's tool, or a worker that was killed.
double driver_wait_s(const Environment& environment);

// Never blocks, except in its destructor. Unless wind_down() spares it, no descendant of a worker
// outlives the Job or this process, however either ends. No other process is ever signalled.
class Job {
 public:
  // What happens to the processes that are left once all workers have ended.
  enum class Leftovers { kStopped, kAwaitOrders };

  // Starts the workers, with their log and environment files. One that cannot be started has the
  // reason in its log and exits with 127.
  Job(std::span<const Worker> workers, const LaunchOptions& options, const Tracing& tracing = {},
      Leftovers leftovers = Leftovers::kStopped);
  ~Job();  // kills what is left, and waits until it is gone

  // Readable when poll() has something to do.
  int event_fd() const;

  // The exits since the last call, in the order in which they happened. A failure stops nothing
  // by itself: the caller decides.
  std::vector<WorkerExit> poll();

  // The first program that Tracing::holds has held, up to the last poll(). It never goes on.
  std::optional<Call> held_call();

  // SIGTERM to every process now, SIGKILL after the grace. A later call can only shorten it.
  void stop(double grace_s);

  // Stops all but the detached processes, and lets go of those. A later stop() still ends them.
  void wind_down(double grace_s);
  const std::vector<Leftover>& leftovers() const;  // what wind_down() has stopped or let go

  void send_signal(int signal);  // to the workers

  // Every worker and every descendant is gone, let go or stuck, and poll() has returned every exit.
  bool finished() const;

  // For people: the processes that had outlived SIGKILL when the job finished. Empty if none had.
  std::string stuck() const;

  std::vector<pid_t> process_ids() const;  // living workers and their descendants

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace partune::launcher

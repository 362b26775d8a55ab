// Where trials run: on this machine, on several nodes, or in a recording.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "storage/records.h"
#include "tuner/observe/observer.h"

namespace partune::tuner {

struct TrialOrder {
  std::int64_t id = 0;
  search::Config config;
  TrialPolicy policy;
  std::string host;  // one that it must run on, as TrialEnd names it; empty for any
  bool is_rehearsal = false;
};

struct TrialEnd {
  std::int64_t id = 0;
  Verdict verdict;
  std::vector<std::string> hosts;  // that it ran on, each under a name of its own
  std::string blamed_host;         // of the rank that decided the verdict, if one did
};

class TrialRunner {
 public:
  virtual ~TrialRunner() = default;  // leaves nothing running

  virtual int capacity() const { return 1; }  // trials at once

  // Called when no trial runs, before the next is chosen. It may wait, as for a lost node.
  virtual void get_ready() {}

  // False while the running trials must end first, so that get_ready() can do its work.
  virtual bool can_start() { return true; }

  // Until the allocation ends, where that is known.
  virtual std::optional<double> seconds_left() const { return std::nullopt; }

  // Decides where and how the trial will run, and notes that in its record. Returns its launches,
  // as a trial and as the real job. start() follows, with the same order.
  virtual std::vector<storage::Launch> prepare(const TrialOrder& /*order*/,
                                               storage::Trial& /*record*/) {
    return {};
  }
  virtual void start(const TrialOrder& order) = 0;

  // The trials that have ended, with all their processes gone. Returns when there is one, when
  // there is a halt reason to act on, or after about the timeout.
  virtual std::vector<TrialEnd> events(double timeout_s) = 0;

  // Begins to end the running trials; events() then reports them as interrupted.
  virtual void stop() = 0;

  // Why the sweep must stop for now, to be resumed later: a signal, a lost node.
  virtual std::optional<std::string> halt_reason() { return std::nullopt; }

  virtual double now_s() const = 0;  // steady, from any origin
};

}  // namespace partune::tuner

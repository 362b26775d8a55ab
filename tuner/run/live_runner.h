// Runs and judges trials for real, on one machine or several. Nothing else does.
#pragma once

#include <list>
#include <memory>
#include <set>
#include <utility>

#include "launcher/process/signals.h"
#include "tuner/run/nodes/machines.h"
#include "tuner/run/runner.h"
#include "tuner/run/running_trial.h"

namespace partune::tuner {

// While it exists, a signal halts the sweep, and a second one kills the workers at once.
class LiveRunner : public TrialRunner {
 public:
  LiveRunner(JobSource& source, Machines& machines);

  int capacity() const override { return std::ssize(allocation_.slots()); }
  void get_ready() override;
  std::optional<double> seconds_left() const override;
  bool can_start() override { return !machines_.loss(); }
  std::vector<storage::Launch> prepare(const TrialOrder& order, storage::Trial& record) override;
  void start(const TrialOrder& order) override;
  std::vector<TrialEnd> events(double timeout_s) override;
  void stop() override;
  std::optional<std::string> halt_reason() override;
  double now_s() const override;

  std::optional<int> signal() const { return signal_; }

  // What the first trial that wrote anything worth naming has lost with its view; empty until then.
  const std::string& discarded() const { return discarded_; }

  // The files that trials on this machine have first read since the last call.
  std::vector<std::filesystem::path> take_new_inputs() { return std::exchange(new_inputs_, {}); }

 private:
  struct Trial {
    std::int64_t id = 0;
    std::size_t slot = 0;
    Assignment assignment;
    NodeJob job;
    std::unique_ptr<RunningTrial> running;
    std::set<int> busy_nodes;      // the others, until their workers are gone
    launcher::DeviceUsage usage;   // over the nodes that are done
    search::HostLoad host_load;    // the same
    std::optional<double> step_s;  // as one of them printed it
    std::string abandoned_for;     // why some nodes' part will never be known
  };

  std::vector<int> nodes_of(const Slot& slot) const;
  std::size_t free_slot(const std::string& host_label) const;
  void take_signals();
  bool halt_follows();
  void hear_from_other_nodes();
  void absorb(const Bulletin& bulletin);
  void abandon_other_nodes(const std::string& reason);
  bool advance(Trial& trial);
  void stop(Trial& trial, StopReason reason);
  TrialEnd conclude(Trial& trial);

  JobSource& source_;
  const Allocation& allocation_;
  Machines& machines_;
  launcher::SignalQueue signals_;
  std::optional<int> signal_;
  std::string discarded_;
  std::set<std::filesystem::path> inputs_;
  std::vector<std::filesystem::path> new_inputs_;
  int download_misses_ = 0;
  bool may_download_ = false;
  std::optional<std::string> unrecovered_loss_;
  std::optional<double> allocation_end_s_;  // as now_s() counts
  std::list<Trial> trials_;
};

}  // namespace partune::tuner

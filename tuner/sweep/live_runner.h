// Runs trials for real: on this machine, and through a Leader on other nodes too.
#pragma once

#include <list>
#include <memory>
#include <set>

#include "launcher/process/signals.h"
#include "tuner/sweep/argument_writer.h"
#include "tuner/sweep/job_setup.h"
#include "tuner/sweep/runner.h"
#include "tuner/sweep/running_trial.h"

namespace partune::tuner {

class Leader;
struct Bulletin;

// While it exists, a signal halts the sweep, and a second one kills the workers at once.
class LiveRunner : public TrialRunner {
 public:
  // `leader` is null where this machine is the whole allocation.
  LiveRunner(const JobSetup& setup, ArgumentWriter& arguments, Leader* leader);

  int capacity() const override { return std::ssize(setup_.allocation.slots()); }
  void get_ready() override;
  std::optional<double> seconds_left() const override;
  bool can_start() override;
  std::optional<std::int64_t> own_batch(const search::Config& config) const override;
  PreparedTrial prepare(const TrialOrder& order) override;
  void start(const TrialOrder& order) override;
  std::vector<TrialEnd> events(double timeout_s) override;
  void stop() override;
  std::optional<std::string> halt_reason() override;
  double now_s() const override;

  std::optional<int> signal() const { return signal_; }

 private:
  struct Trial {
    std::int64_t id = 0;
    std::size_t slot = 0;
    Slot part;  // what it uses of that
    JobSetup::FreshSite place;
    std::vector<storage::Launch> launches;
    std::unique_ptr<RunningTrial> running;
    std::size_t workers_per_node = 1;
    std::set<int> busy_nodes;      // the others, until their workers are gone
    launcher::DeviceUsage usage;   // over the nodes that are done
    std::optional<double> step_s;  // as one of them printed it
    std::string abandoned_for;     // why some nodes' part will never be known
  };

  int self() const;
  std::string host(int node) const;
  std::vector<std::string> host_labels(const Slot& slot) const;  // unique, even if names are not
  std::size_t free_slot(const std::string& host_label) const;
  std::vector<launcher::Worker> own_workers(Trial& trial, const TrialOrder& order,
                                            const launcher::LaunchOptions& options);
  void take_signals();
  bool halt_follows();
  void hear_from_other_nodes();
  void absorb(const Bulletin& bulletin);
  void abandon_other_nodes(const std::string& reason);
  bool advance(Trial& trial);
  void stop(Trial& trial, StopReason reason);
  TrialEnd conclude(Trial& trial);

  const JobSetup& setup_;
  ArgumentWriter& arguments_;
  Leader* const leader_;
  launcher::SignalQueue signals_;
  std::optional<int> signal_;
  std::optional<std::string> unrecovered_loss_;
  std::optional<double> allocation_end_s_;  // as now_s() counts
  std::list<Trial> trials_;
};

}  // namespace partune::tuner

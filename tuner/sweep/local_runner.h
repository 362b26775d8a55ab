// Runs trials on this machine, simulated nodes included.
#pragma once

#include <memory>

#include "launcher/process/signals.h"
#include "tuner/sweep/argument_writer.h"
#include "tuner/sweep/job_setup.h"
#include "tuner/sweep/runner.h"

namespace partune::tuner {

class RunningTrial;

// While it exists, a signal halts the sweep, and a second one kills the workers at once.
class LocalRunner : public TrialRunner {
 public:
  LocalRunner(const JobSetup& setup, ArgumentWriter& arguments);
  ~LocalRunner() override;

  PreparedTrial prepare(const TrialOrder& order) override;
  void start(const TrialOrder& order) override;
  std::vector<TrialEnd> events(double timeout_s) override;
  void stop() override;
  std::optional<std::string> halt_reason() override;
  double now_s() const override;

  std::optional<int> signal() const { return signal_; }

 private:
  void take_signals();

  const JobSetup& setup_;
  ArgumentWriter& arguments_;
  launcher::SignalQueue signals_;
  std::optional<int> signal_;

  std::int64_t trial_id_ = 0;
  std::string trial_name_;
  std::vector<storage::Launch> launches_;
  std::unique_ptr<RunningTrial> trial_;
};

}  // namespace partune::tuner

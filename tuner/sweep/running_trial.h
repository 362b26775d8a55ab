// This machine's part of one trial: its workers, their logs and their devices.
#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "launcher/process/device_monitor.h"
#include "launcher/process/job.h"
#include "launcher/process/log_tail.h"
#include "tuner/trial/observer.h"

namespace partune::tuner {

class RunningTrial {
 public:
  // Starts the workers. `gpu_labels` is empty where there is nothing to monitor.
  RunningTrial(std::vector<launcher::Worker> workers, const launcher::LaunchOptions& options,
               const std::vector<std::string>& gpu_labels, const Metric& metric,
               const TrialPolicy& policy);

  int event_fd() const { return job_.event_fd(); }

  // Takes in new output and exits, and stops the workers when the observer says so. Returns whether
  // it left output unread, in which case it should be called again at once.
  bool advance();

  void interrupt();
  void kill();  // after interrupt(), for a user who will not wait out the grace

  bool finished() const { return job_.finished(); }
  Verdict verdict();  // once finished

 private:
  double elapsed_s() const;
  bool read_logs(std::uint64_t max_bytes_each);
  void stop(StopReason reason);

  const std::chrono::steady_clock::time_point launched_ = std::chrono::steady_clock::now();
  const std::vector<launcher::Worker> workers_;
  const double grace_s_;
  const double failure_grace_s_;
  std::vector<launcher::LogTail> tails_;
  TrialObserver observer_;
  std::optional<launcher::DeviceMonitor> monitor_;  // takes its baseline before the job starts
  launcher::Job job_;
  bool stopping_ = false;
};

}  // namespace partune::tuner

// One trial as one machine sees it: its own workers, their logs and devices, and the observer.
#pragma once

#include <chrono>
#include <ctime>
#include <optional>
#include <vector>

#include "launcher/devices/device_monitor.h"
#include "launcher/devices/host_memory.h"
#include "launcher/process/job.h"
#include "launcher/process/log_tail.h"
#include "tuner/observe/observer.h"
#include "tuner/run/host_load.h"
#include "tuner/run/job_source.h"
#include "tuner/run/metric_file.h"
#include "tuner/run/trial_files.h"

namespace partune::tuner {

// Logs are polled this often, since inotify misses writes on network file systems.
inline constexpr double kLogPollS = 0.02;

class RunningTrial {
 public:
  // Starts the workers, of which this machine may have none; on devices, advance() does that once
  // they have been read. The job completes the policy.
  RunningTrial(std::vector<launcher::Worker> workers, const NodeJob& job, TrialPolicy policy);

  int event_fd() const { return job_ ? job_->event_fd() : -1; }
  TrialObserver& observer() { return observer_; }
  double elapsed_s() const;  // without the time for which this process was suspended

  struct Progress {
    bool has_exits = false;
    bool has_backlog = false;  // output was left unread, so call again at once
  };
  // Takes in new output and exits. Throws std::runtime_error if the trial cannot get to its steps
  // without a program that must not run.
  Progress advance();

  void stop(StopReason reason);  // the first reason stands, but for a failure
  void kill();                   // after stop(), for a user who will not wait out the grace
  const std::optional<StopReason>& stop_reason() const { return stop_reason_; }

  bool workers_gone() const { return !waiting_options_ && (!job_ || job_->finished()); }
  launcher::DeviceUsage finish();  // once they are

  search::HostLoad host_load() const { return load_meter_.load(); }
  const std::optional<TrialFiles>& files() const { return files_; }  // if it has workers here

  // After finish(): the score that this machine's logs give for step_time_label.
  std::optional<double> printed_step_s();

 private:
  void start_workers_if_ready();
  void guard_host_memory();
  bool read_logs(std::uint64_t max_bytes_each);
  void discount_suspension();
  void probe_workers();
  void stop_before(const launcher::Call& call);

  std::chrono::steady_clock::time_point launched_ = std::chrono::steady_clock::now();
  double advanced_s_ = 0;
  std::clock_t advanced_cpu_ = std::clock();
  double probed_s_ = 0;
  double cpu_probed_s_ = 0;
  double cpu_s_ = 0;  // of the workers, at that time
  const std::vector<launcher::Worker> workers_;
  const double grace_s_;
  const double failure_grace_s_;
  const Confinement confinement_;
  std::optional<TrialFiles> files_;  // outlives the workers
  std::vector<launcher::LogTail> tails_;
  std::vector<launcher::LogTail> probe_tails_;
  std::optional<MetricFile> metric_file_;
  TrialObserver observer_;
  std::optional<TrialObserver> step_observer_;
  std::optional<launcher::DeviceMonitor> monitor_;
  std::optional<launcher::LaunchOptions> waiting_options_;  // until the workers start
  std::optional<launcher::HostMemory> host_memory_;         // from then until it runs low
  launcher::DeviceUsage usage_;
  LoadMeter load_meter_;
  std::optional<launcher::Job> job_;
  std::optional<StopReason> stop_reason_;
};

}  // namespace partune::tuner

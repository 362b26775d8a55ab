#include "tuner/sweep/running_trial.h"

#include <filesystem>

namespace partune::tuner {
namespace {

// A worker that floods its log must not starve the others, the time limit or the signals.
constexpr std::uint64_t kBytesPerTurn = 4 << 20;

std::optional<launcher::DeviceMonitor> monitor_for(const std::vector<std::string>& gpu_labels,
                                                   const launcher::LaunchOptions& options) {
  if (gpu_labels.empty()) return std::nullopt;
  const auto gpu_log = std::filesystem::path(options.log_dir) / (options.job_id + ".gpu.log");
  return std::make_optional<launcher::DeviceMonitor>(gpu_labels, options.enable_gpu_log ? gpu_log : "");
}

}  // namespace

RunningTrial::RunningTrial(std::vector<launcher::Worker> workers,
                           const launcher::LaunchOptions& options,
                           const std::vector<std::string>& gpu_labels, const Metric& metric,
                           const TrialPolicy& policy)
    : workers_(std::move(workers)),
      grace_s_(options.stop_grace_s),
      failure_grace_s_(options.failure_grace_s),
      observer_(metric, policy),
      monitor_(monitor_for(gpu_labels, options)),
      job_(workers_, options) {
  for (const launcher::Worker& worker : workers_) tails_.emplace_back(worker.log);
}

double RunningTrial::elapsed_s() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - launched_).count();
}

bool RunningTrial::read_logs(std::uint64_t max_bytes_each) {
  bool all_read = true;
  for (std::size_t index = 0; index < tails_.size(); ++index) {
    const double now_s = elapsed_s();
    const auto feed = [&](std::string_view bytes) {
      observer_.feed(workers_[index].rank, bytes, now_s);
    };
    all_read &= tails_[index].read(feed, max_bytes_each);
  }
  return all_read;
}

bool RunningTrial::advance() {
  // Exits first: whatever a worker wrote before it ended is then in its log.
  const std::vector<launcher::WorkerExit> exits = job_.poll();
  const bool all_read = read_logs(exits.empty() ? kBytesPerTurn : UINT64_MAX);
  for (const launcher::WorkerExit& ended : exits) {
    observer_.worker_exited(workers_[ended.worker].rank, ended.code, elapsed_s());
  }
  if (job_.finished()) return false;

  if (monitor_) monitor_->update([this] { return job_.process_ids(); });
  if (!stopping_) {
    if (const auto reason = observer_.advice(elapsed_s())) stop(*reason);
  }
  return !all_read;
}

void RunningTrial::stop(StopReason reason) {
  read_logs(UINT64_MAX);
  observer_.stopping(reason, elapsed_s());
  job_.stop(reason == StopReason::kWorkerFailed ? failure_grace_s_ : grace_s_);
  stopping_ = true;
}

void RunningTrial::interrupt() {
  if (!stopping_ && !job_.finished()) stop(StopReason::kInterrupted);
}

void RunningTrial::kill() { job_.stop(0); }

Verdict RunningTrial::verdict() {
  read_logs(UINT64_MAX);
  return observer_.finish(elapsed_s(), monitor_ ? monitor_->finish() : launcher::DeviceUsage{});
}

}  // namespace partune::tuner

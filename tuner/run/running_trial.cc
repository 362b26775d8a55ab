#include "tuner/run/running_trial.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "launcher/confine/daemons.h"
#include "launcher/process/descendants.h"
#include "launcher/starters.h"
#include "launcher/text.h"
#include "tuner/run/probe_files.h"

namespace partune::tuner {
namespace {

// A worker that floods its log must not starve the others, the time limit or the signals.
constexpr std::uint64_t kBytesPerTurn = 4 << 20;

constexpr double kSuspensionS = 5;  // between two looks at the logs
constexpr double kProbeIntervalS = 2;
constexpr double kBusyCores = 0.25;

TrialPolicy for_job(TrialPolicy policy, const NodeJob& job) {
  policy.settings = job.echoes;
  policy.on_cpu = job.on_cpu;
  policy.is_rehearsal = job.is_rehearsal;
  policy.workers_per_replica = job.workers_per_replica;
  return policy;
}

// It needs the daemons of the cluster's network, cards and disks, and perhaps a server of its own.
bool is_jobs_own_code(const launcher::Call& call, const launcher::Worker& worker) {
  const std::string name = launcher::program_name(call);
  return launcher::is_python(name) || name.ends_with(".py") ||
         std::ranges::count(worker.argv, name, launcher::file_name) > 0;
}

// Many jobs answer TERM with a checkpoint, which is not worth a wait if it is thrown away.
double grace_for(const NodeJob& job) {
  const Confinement& confinement = job.confinement;
  const bool leaves_nothing = !confinement.is_off && confinement.writable.empty() &&
                              confinement.let_run.empty() && !job.keeps_output;
  return leaves_nothing ? job.share.options.failure_grace_s : job.share.options.stop_grace_s;
}

}  // namespace

RunningTrial::RunningTrial(std::vector<launcher::Worker> workers, const NodeJob& job,
                           TrialPolicy policy)
    : workers_(with_probe(std::move(workers), job)),
      grace_s_(grace_for(job)),
      failure_grace_s_(job.share.options.failure_grace_s),
      confinement_(job.confinement),
      observer_(job.metric, for_job(std::move(policy), job)) {
  if (workers_.empty()) return;
  if (!job.step_time_label.empty())
    step_observer_.emplace(Metric{job.step_time_label},
                           TrialPolicy{.direction = search::Direction::kMinimize});
  const auto& [options, shape] = job.share;
  if (!shape.device_labels.empty()) {
    // First, so that it sees the cards without our workers.
    const auto gpu_log = std::filesystem::path(options.log_dir) / (options.job_id + ".gpu.log");
    // A plain program sees every card, and may start workers of its own on them.
    const bool picks_cards = options.torchrun.in_place_of == launcher::kLikePython &&
                             shape.nodes * shape.devices_per_node == 1;
    using Purpose = launcher::DeviceMonitor::Purpose;
    monitor_.emplace(options.devices, picks_cards ? options.devices.selected : shape.device_labels,
                     options.enable_gpu_log ? gpu_log : "",
                     picks_cards ? Purpose::kUsageOfTaken : Purpose::kUsage);
  }
  const launcher::FileView* view = files_.emplace(job).view();
  if (!job.metric.file.empty()) metric_file_.emplace(job, view);
  if (job.has_probe)
    for (const launcher::Worker& worker : workers_)
      probe_tails_.emplace_back(probe_output(job, worker.rank));
  waiting_options_ = options;
  start_workers_if_ready();
}

void RunningTrial::start_workers_if_ready() {
  if (!waiting_options_ || (monitor_ && !monitor_->wait_for_first_sample(0))) return;
  const launcher::LaunchOptions options = *std::exchange(waiting_options_, std::nullopt);
  const launcher::FileView* view = files_->view();
  launched_ = std::chrono::steady_clock::now();
  host_memory_.emplace(options.environment);
  const auto holds = [this](const launcher::Call& call) {
    return (call.outside_listener.empty() || !is_jobs_own_code(call, workers_.front())) &&
           confinement_.stops_before(call);
  };
  job_.emplace(workers_, options, view ? launcher::Tracing{view, holds} : launcher::Tracing{});
  for (const launcher::Worker& worker : workers_) tails_.emplace_back(worker.log);
}

double RunningTrial::elapsed_s() const {
  if (waiting_options_) return 0;
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - launched_).count();
}

bool RunningTrial::read_logs(std::uint64_t max_bytes_each) {
  bool all_read = true;
  for (std::size_t index = 0; index < tails_.size(); ++index) {
    const double now_s = elapsed_s();
    const auto feed = [&](std::string_view bytes) {
      observer_.feed(workers_[index].rank, bytes, now_s);
      if (step_observer_) step_observer_->feed(workers_[index].rank, bytes, now_s);
    };
    const auto feed_probe = [&](std::string_view bytes) {
      observer_.feed_probe(workers_[index].rank, bytes, now_s);
    };
    if (!probe_tails_.empty()) all_read &= probe_tails_[index].read(feed_probe, max_bytes_each);
    all_read &= tails_[index].read(feed, max_bytes_each);
  }
  if (metric_file_)
    metric_file_->read([&](std::string_view bytes) { observer_.feed_file(bytes, elapsed_s()); });
  return all_read;
}

// A scheduler that suspends a job stops us with it, and that time is no part of the trial.
// The time in which we computed, as in reading a long log, is no suspension.
void RunningTrial::discount_suspension() {
  const std::clock_t now = std::clock();
  const double busy_s = 1.0 * (now - std::exchange(advanced_cpu_, now)) / CLOCKS_PER_SEC;
  const std::chrono::duration<double> gap(elapsed_s() - advanced_s_ - busy_s);
  if (gap.count() > kSuspensionS)
    launched_ += std::chrono::duration_cast<std::chrono::nanoseconds>(gap);
  advanced_s_ = elapsed_s();
}

void RunningTrial::probe_workers() {
  const double interval_s = elapsed_s() - probed_s_;
  if (interval_s < kProbeIntervalS) return;
  probed_s_ += interval_s;
  const int rank = workers_.front().rank;
  if (const auto peak_mib = monitor_ ? monitor_->so_far().peak_memory_mib : std::nullopt)
    observer_.saw_device_memory(rank, *peak_mib);
  if (observer_.seconds_without_a_step(probed_s_) < kProbeIntervalS) return;
  const launcher::Activity activity = launcher::activity_of(job_->process_ids());
  const double used_s = activity.cpu_s - std::exchange(cpu_s_, activity.cpu_s);
  if (activity.has_suspended ||
      (std::exchange(cpu_probed_s_, probed_s_) > probed_s_ - 2 * kProbeIntervalS &&
       used_s > kBusyCores * interval_s))
    observer_.saw_work(rank, probed_s_);
}

// What a GPU takes of the host's memory shows in no process, so there it counts as the job's.
void RunningTrial::guard_host_memory() {
  const auto shortage = host_memory_ ? host_memory_->shortage() : std::nullopt;
  if (!shortage) return;
  host_memory_.reset();
  const bool is_devices = monitor_ && monitor_->has_hosts_memory();
  const bool is_ours =
      is_devices || 2 * launcher::resident_mib(job_->process_ids()) >= shortage->taken_mib;
  kill();
  if (stop_reason_) return;
  observer_.ran_host_low(workers_.front().rank,
                         is_devices ? search::Cause::kGpuOom : search::Cause::kHostOom,
                         "partune stopped it: " + shortage->description, elapsed_s());
  if (!is_ours)
    usage_ = {.disturbed = true, .disturbance = "other processes took the host's memory"};
}

RunningTrial::Progress RunningTrial::advance() {
  start_workers_if_ready();
  if (waiting_options_) return {};
  discount_suspension();
  if (workers_gone()) return {};
  // Exits first: whatever a worker wrote before it ended is then in its log.
  const std::vector<launcher::WorkerExit> exits = job_->poll();
  const bool all_read = read_logs(exits.empty() ? kBytesPerTurn : UINT64_MAX);
  for (const launcher::WorkerExit& ended : exits) {
    const int rank = workers_[ended.worker].rank;
    if (ended.with_keeper) {
      observer_.worker_lost_with_keeper(rank, elapsed_s());
    } else {
      observer_.worker_exited(rank, ended.code, elapsed_s());
    }
    if (step_observer_) step_observer_->worker_exited(rank, ended.code, elapsed_s());
  }
  if (const std::optional<launcher::Call> call = job_->held_call()) stop_before(*call);
  if (monitor_ && !workers_gone()) monitor_->update([this] { return job_->process_ids(); });
  if (!workers_gone()) guard_host_memory();
  if (!workers_gone()) probe_workers();
  if (!workers_gone() && !stop_reason_ && observer_.has_seen_a_step() &&
      load_meter_.is_due(elapsed_s()))
    load_meter_.add(read_cpu_times(job_->process_ids()), elapsed_s());
  discount_suspension();
  return {.has_exits = !exits.empty(), .has_backlog = !all_read};
}

// After the steps it is only an epilogue, such as an upload. Before them every trial would meet it.
void RunningTrial::stop_before(const launcher::Call& call) {
  read_logs(UINT64_MAX);
  if (!stop_reason_ && !observer_.has_seen_a_step())
    throw std::runtime_error(why_stopped_before(call, "the trial"));
  stop(StopReason::kLingering);
  kill();
}

void RunningTrial::stop(StopReason reason) {
  // Workers that have just failed may have been hit by the same signal as we were.
  if (stop_reason_ == StopReason::kWorkerFailed) observer_.stopping(reason, elapsed_s());
  if (stop_reason_) return;
  stop_reason_ = reason;
  waiting_options_.reset();
  read_logs(UINT64_MAX);
  observer_.stopping(reason, elapsed_s());
  if (step_observer_) step_observer_->stopping(reason, elapsed_s());
  if (job_) job_->stop(reason == StopReason::kWorkerFailed ? failure_grace_s_ : grace_s_);
}

void RunningTrial::kill() {
  if (job_) job_->stop(0);
}

std::optional<double> RunningTrial::printed_step_s() {
  if (!step_observer_) return std::nullopt;
  const std::optional<double> step_s = step_observer_->finish(elapsed_s(), {}).result.score;
  return step_s > 0 ? step_s : std::nullopt;
}

launcher::DeviceUsage RunningTrial::finish() {
  read_logs(UINT64_MAX);
  if (monitor_) usage_.add(monitor_->finish());
  if (job_) usage_.stuck = job_->stuck();
  return usage_;
}

}  // namespace partune::tuner

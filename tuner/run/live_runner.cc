#include "tuner/run/live_runner.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "launcher/text.h"
#include "tuner/observe/digest.h"
#include "tuner/run/slurm_job.h"
#include "tuner/text/errors.h"

namespace partune::tuner {
namespace {

using search::Cause;

constexpr double kSignalSpreadS = 2;
constexpr std::size_t kMostInputs = 1024;  // a loader reads others in each trial

Verdict interruption(Verdict verdict, Cause cause, std::string line) {
  return {.result = {.outcome = search::Outcome::kInterrupted,
                     .cause = std::move(cause),
                     .duration_s = verdict.result.duration_s},
          .evidence = {.line = std::move(line)},
          .samples = std::move(verdict.samples)};
}

}  // namespace

LiveRunner::LiveRunner(JobSource& source, Machines& machines)
    : source_(source), allocation_(source.allocation()), machines_(machines) {
  const auto left_s = allocation_seconds_left(allocation_.whole().environment);
  if (left_s) allocation_end_s_ = LiveRunner::now_s() + *left_s;
}

std::optional<double> LiveRunner::seconds_left() const {
  return allocation_end_s_ ? std::optional(*allocation_end_s_ - now_s()) : std::nullopt;
}

void LiveRunner::get_ready() {
  const std::optional<std::string> loss = halt_reason() ? std::nullopt : machines_.loss();
  if (!loss) return;
  try {
    machines_.regroup();
  } catch (const Signalled& signalled) {
    signal_ = signalled.signal;
  } catch (const std::runtime_error& error) {
    unrecovered_loss_ = fmt::format("{}; then {}", *loss, error.what());
  }
}

std::vector<int> LiveRunner::nodes_of(const Slot& slot) const {
  std::vector<int> nodes;
  for (int node = slot.first_node; allocation_.includes(slot, node); ++node) nodes.push_back(node);
  return nodes;
}

// The first with that host, or else the first at all.
std::size_t LiveRunner::free_slot(const std::string& host_label) const {
  const std::vector<Slot>& slots = allocation_.slots();
  const auto is_wanted = [&](int node) { return machines_.label(node) == host_label; };
  std::optional<std::size_t> first;
  for (std::size_t index = 0; index < slots.size(); ++index) {
    if (std::ranges::count(trials_, index, &Trial::slot) > 0) continue;
    if (host_label.empty() || std::ranges::any_of(nodes_of(slots[index]), is_wanted)) return index;
    first = first.value_or(index);
  }
  return first.value();
}

std::vector<storage::Launch> LiveRunner::prepare(const TrialOrder& order, storage::Trial& record) {
  const std::size_t slot_index = free_slot(order.host);
  Assignment assignment = source_.assign(order.id, order.config, allocation_.slots()[slot_index]);
  assignment.is_rehearsal = order.is_rehearsal;
  const Slot slot = assignment.slot;
  const int self = machines_.self();
  NodeJob job = source_.set_up(assignment, order.config,
                               allocation_.includes(slot, self) ? self - slot.first_node : 0,
                               JobSource::Role::kLeadingTrial);
  assignment.name_count = job.name_count;

  std::vector<std::string> hosts;
  for (const int node : nodes_of(slot)) hosts.push_back(machines_.host(node));
  record.log_dir = job.name;
  record.hosts = launcher::join(hosts);
  record.devices = launcher::join(job.share.shape.device_labels);
  record.global_batch_size = job.global_batch_size;
  std::vector<storage::Launch> launches = job.launches;
  std::ranges::move(job.final_launches, std::back_inserter(launches));
  assignment.may_download = may_download_;
  if (may_download_) job.let_download();
  trials_.push_back({order.id, slot_index, std::move(assignment), std::move(job)});
  return launches;
}

void LiveRunner::start(const TrialOrder& order) {
  Trial& trial = trials_.back();
  for (const int node : nodes_of(trial.assignment.slot)) {
    if (node != machines_.self()) trial.busy_nodes.insert(node);
  }
  trial.running = std::make_unique<RunningTrial>(machines_.assign(trial.assignment, trial.job),
                                                 trial.job, order.policy);
}

std::vector<TrialEnd> LiveRunner::events(double timeout_s) {
  const double deadline_s = now_s() + timeout_s;
  std::vector<TrialEnd> ends;
  while (!trials_.empty()) {
    // Before the exits, since a scheduler signals the workers at the same moment as us.
    take_signals();
    hear_from_other_nodes();
    std::vector<int> descriptors = machines_.event_fds();
    bool has_backlog = false;
    trials_.remove_if([&](Trial& trial) {
      has_backlog |= advance(trial);
      const bool workers_gone = trial.running->workers_gone();
      if (!workers_gone) descriptors.push_back(trial.running->event_fd());
      if (!workers_gone || !trial.busy_nodes.empty()) return false;
      ends.push_back(conclude(trial));
      return true;
    });
    if (!ends.empty() || now_s() >= deadline_s) break;
    if (!has_backlog) signals_.wait(descriptors, kLogPollS);
  }
  for (TrialEnd& end : ends) {
    Verdict& verdict = end.verdict;
    const Cause& cause = verdict.result.cause;
    if ((cause != Cause::kTerminated && cause != Cause::kKilled) || !halt_follows()) continue;
    verdict = interruption(std::move(verdict), Cause::kSignal, "");
    end.blamed_host.clear();
  }
  return ends;
}

// A scheduler signals one process after another, so a worker's end may outrun our own signal.
bool LiveRunner::halt_follows() {
  const double deadline_s = now_s() + kSignalSpreadS;
  while (!halt_reason() && !machines_.loss()) {
    if (now_s() >= deadline_s) return false;
    signals_.wait({}, kLogPollS);
  }
  return true;
}

bool LiveRunner::advance(Trial& trial) {
  RunningTrial& running = *trial.running;
  const bool has_backlog = running.advance().has_backlog;
  if (!running.stop_reason()) {
    if (const auto reason = running.observer().advice(running.elapsed_s())) stop(trial, *reason);
  }
  return has_backlog;
}

void LiveRunner::stop(Trial& trial, StopReason reason) {
  RunningTrial& running = *trial.running;
  if (running.workers_gone() && trial.busy_nodes.empty()) return;
  if (!running.stop_reason()) machines_.order_stop(trial.id, reason);
  running.stop(reason);
}

void LiveRunner::stop() {
  for (Trial& trial : trials_) {
    if (trial.running) stop(trial, StopReason::kInterrupted);
  }
}

void LiveRunner::hear_from_other_nodes() {
  for (const Bulletin& bulletin : machines_.receive()) absorb(bulletin);
  if (const auto loss = machines_.loss()) abandon_other_nodes(*loss);
}

void LiveRunner::absorb(const Bulletin& bulletin) {
  const auto trial = std::ranges::find(trials_, bulletin.trial_id, &Trial::id);
  if (trial == trials_.end() || !trial->busy_nodes.contains(bulletin.node)) return;
  trial->running->observer().absorb(parse_digest(bulletin.digest), trial->running->elapsed_s());
  if (!bulletin.done) return;
  trial->usage.add(bulletin.usage, machines_.label(bulletin.node));
  trial->host_load = worse_of(trial->host_load, bulletin.host_load);
  if (!trial->step_s) trial->step_s = bulletin.step_s;
  trial->busy_nodes.erase(bulletin.node);
}

void LiveRunner::abandon_other_nodes(const std::string& reason) {
  for (Trial& trial : trials_) {
    if (!trial.running) continue;
    stop(trial, StopReason::kInterrupted);
    if (!trial.busy_nodes.empty()) trial.abandoned_for = reason;
    trial.busy_nodes.clear();
  }
}

TrialEnd LiveRunner::conclude(Trial& trial) {
  machines_.forget(trial.id);
  RunningTrial& running = *trial.running;
  trial.usage.add(running.finish());
  if (!trial.usage.stuck.empty())
    unrecovered_loss_ = fmt::format("after trial {}, {}", trial.id, trial.usage.stuck);
  if (const std::optional<TrialFiles>& files = running.files()) {
    if (discarded_.empty()) discarded_ = describe_file_changes(files->discarded());
    for (std::filesystem::path& file : files->inputs()) {
      if (inputs_.size() < kMostInputs && inputs_.insert(file).second)
        new_inputs_.push_back(std::move(file));
    }
  }
  TrialEnd end{trial.id, running.observer().finish(running.elapsed_s(), trial.usage)};
  Verdict& verdict = end.verdict;
  if (auto& phases = verdict.result.training.phases; phases && running.files())
    phases->saved_bytes = running.files()->saved_bytes();
  verdict.result.host_load = worse_of(trial.host_load, running.host_load());
  if (verdict.result.score && !trial.job.step_time_label.empty()) {
    if (const auto own_s = running.printed_step_s()) trial.step_s = own_s;
    if (trial.step_s) {
      verdict.result.step_s = trial.step_s;
    } else {
      verdict.evidence.flags.push_back(storage::Flag::kNoStepTime);
    }
  }
  if (!trial.abandoned_for.empty()) {  // whatever our own workers made of it
    verdict = interruption(std::move(verdict), signal_ ? Cause::kSignal : Cause::kNodeLost,
                           trial.abandoned_for);
  }
  // One trial fills the cache. A job that then still misses something streams its data.
  if (verdict.result.cause == Cause::kNeedsDownload) {
    download_misses_ += std::exchange(may_download_, true) ? 0 : 1;
  } else if (verdict.result.score && trial.assignment.may_download && download_misses_ == 1) {
    may_download_ = false;
  }
  for (const int node : nodes_of(trial.assignment.slot)) end.hosts.push_back(machines_.label(node));
  if (const std::optional<int> rank = verdict.evidence.rank) {
    const launcher::LaunchOptions& options = trial.job.share.options;
    const std::size_t node = *rank / launcher::worker_count(options, options.devices.selected);
    end.blamed_host = end.hosts[std::min(node, end.hosts.size() - 1)];
  }
  return end;
}

void LiveRunner::take_signals() {
  while (const std::optional<int> taken = signals_.take()) {
    stop();
    if (!std::exchange(signal_, signal_.value_or(*taken))) continue;
    abandon_other_nodes("stopped without waiting for the other nodes");
    for (Trial& trial : trials_) {
      if (trial.running) trial.running->kill();
    }
  }
}

std::optional<std::string> LiveRunner::halt_reason() {
  take_signals();
  if (!signal_) return unrecovered_loss_;
  return fmt::format("received signal {} ({})", *signal_, strsignal(*signal_));
}

double LiveRunner::now_s() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace partune::tuner

#include "tuner/sweep/live_runner.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "launcher/cluster/address.h"
#include "launcher/roles/collective.h"
#include "launcher/text.h"
#include "tuner/spec/batch_rule.h"
#include "tuner/sweep/modes/extrapolation.h"
#include "tuner/sweep/nodes/leader.h"
#include "tuner/sweep/slurm_job.h"
#include "tuner/text.h"
#include "tuner/trial/digest.h"

namespace partune::tuner {
namespace {

constexpr double kSignalSpreadS = 2;

Verdict interruption(Verdict verdict, std::string cause, std::string evidence) {
  return {.result = {.outcome = search::Outcome::kInterrupted,
                     .cause = std::move(cause),
                     .duration_s = verdict.result.duration_s},
          .evidence = std::move(evidence),
          .samples = std::move(verdict.samples)};
}

void add_usage(launcher::DeviceUsage& total, const launcher::DeviceUsage& part) {
  total.peak_memory_mib = std::max(total.peak_memory_mib, part.peak_memory_mib);
  if (part.disturbed && !std::exchange(total.disturbed, true)) total.disturbance = part.disturbance;
}

}  // namespace

LiveRunner::LiveRunner(const JobSetup& setup, ArgumentWriter& arguments, Leader* leader)
    : setup_(setup), arguments_(arguments), leader_(leader) {
  const auto left_s = allocation_seconds_left(setup.allocation.whole().environment);
  if (left_s) allocation_end_s_ = LiveRunner::now_s() + *left_s;
}

std::optional<double> LiveRunner::seconds_left() const {
  return allocation_end_s_ ? std::optional(*allocation_end_s_ - now_s()) : std::nullopt;
}

int LiveRunner::self() const { return leader_ ? leader_->crew().self() : 0; }

std::string LiveRunner::host(int node) const {
  return leader_ ? leader_->crew().host(node) : launcher::host_name();
}

void LiveRunner::get_ready() {
  if (!leader_ || halt_reason() || !leader_->loss()) return;
  const std::string loss = *leader_->loss();
  warn(fmt::format("{}. Waiting {:g} s (--node_wait) for it to be started again", loss,
                   leader_->crew().node_wait_s()));
  try {
    leader_->regroup();
  } catch (const Signalled& signalled) {
    signal_ = signalled.signal;
  } catch (const std::runtime_error& error) {
    unrecovered_loss_ = fmt::format("{}; then {}", loss, error.what());
  }
}

bool LiveRunner::can_start() { return leader_ == nullptr || !leader_->loss(); }

std::vector<std::string> LiveRunner::host_labels(const Slot& slot) const {
  std::vector<std::string> labels;
  for (int node = slot.first_node; setup_.allocation.includes(slot, node); ++node) {
    labels.push_back(leader_ ? fmt::format("{} (node {})", host(node), node) : host(node));
  }
  return labels;
}

// The first with that host, or else the first at all.
std::size_t LiveRunner::free_slot(const std::string& host_label) const {
  const std::vector<Slot>& slots = setup_.allocation.slots();
  std::optional<std::size_t> first;
  for (std::size_t index = 0; index < slots.size(); ++index) {
    if (std::ranges::count(trials_, index, &Trial::slot) > 0) continue;
    if (host_label.empty() || std::ranges::count(host_labels(slots[index]), host_label) > 0)
      return index;
    first = first.value_or(index);
  }
  return first.value();
}

std::optional<std::int64_t> LiveRunner::own_batch(const search::Config& config) const {
  return BatchRule(setup_.spec).own_batch(config);
}

PreparedTrial LiveRunner::prepare(const TrialOrder& order) {
  const std::size_t slot_index = free_slot(order.host);
  const Allocation& allocation = setup_.allocation;
  const Slot slot = setup_.part_of(allocation.slots()[slot_index], order.config);
  const int node = allocation.includes(slot, self()) ? self() - slot.first_node : 0;
  const JobSetup::FreshSite place = setup_.fresh_site(order.id, order.config, node);
  const Trial& trial = trials_.emplace_back(
      Trial{order.id, slot_index, slot, place, setup_.launches(order.config, place.site)});

  std::vector<std::string> hosts;
  for (int each = slot.first_node; allocation.includes(slot, each); ++each)
    hosts.push_back(host(each));
  PreparedTrial prepared{{place.site.name, launcher::join(hosts),
                          launcher::join(setup_.device_labels(slot.share, order.config))},
                         trial.launches};
  std::ranges::move(setup_.final_launches(order.config, place.site.name),
                    std::back_inserter(prepared.launches));
  return prepared;
}

void LiveRunner::start(const TrialOrder& order) {
  Trial& trial = trials_.back();
  const int share = trial.part.share;
  const launcher::LaunchOptions options =
      setup_.trial_options(share, order.config, trial.place.site, order.id);
  trial.running =
      setup_.run(own_workers(trial, order, options), options, share, order.config, order.policy);
}

std::vector<launcher::Worker> LiveRunner::own_workers(Trial& trial, const TrialOrder& order,
                                                      const launcher::LaunchOptions& options) {
  const launcher::CommandForNode command = arguments_.install(trial.launches);
  if (!leader_) return launcher::local_workers(options, command);

  const Slot& slot = trial.part;
  const Assignment& assignment =
      leader_->assign({.trial_id = order.id,
                       .identity = order.config.identity(),
                       .name_count = trial.place.name_count,
                       .slot = slot,
                       .global_batch_size = setup_.spec.model.global_batch_size});
  trial.workers_per_node = launcher::worker_count(options, options.devices.selected);
  for (int node = slot.first_node; setup_.allocation.includes(slot, node); ++node)
    trial.busy_nodes.insert(node);
  if (trial.busy_nodes.erase(self()) == 0) return {};
  return launcher::collective_workers(
      options, setup_.part_of(leader_->crew().cluster_of(assignment), options), command);
}

std::vector<TrialEnd> LiveRunner::events(double timeout_s) {
  const double deadline_s = now_s() + timeout_s;
  std::vector<TrialEnd> ends;
  while (!trials_.empty()) {
    // Before the exits, since a scheduler signals the workers at the same moment as us.
    take_signals();
    if (leader_) hear_from_other_nodes();
    std::vector<int> descriptors = leader_ ? leader_->crew().event_fds() : std::vector<int>{};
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
    const std::string& cause = verdict.result.cause;
    if ((cause != "terminated" && cause != "killed") || !halt_follows()) continue;
    verdict = interruption(std::move(verdict), "signal", "");
    end.blamed_host.clear();
  }
  return ends;
}

// A scheduler signals one process after another, so a worker's end may outrun our own signal.
bool LiveRunner::halt_follows() {
  const double deadline_s = now_s() + kSignalSpreadS;
  while (!halt_reason() && !(leader_ && leader_->loss())) {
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
  if (leader_ && !running.stop_reason()) leader_->order_stop(trial.id, reason);
  running.stop(reason);
}

void LiveRunner::stop() {
  for (Trial& trial : trials_) {
    if (trial.running) stop(trial, StopReason::kInterrupted);
  }
}

void LiveRunner::hear_from_other_nodes() {
  for (const Bulletin& bulletin : leader_->receive()) absorb(bulletin);
  if (const auto& loss = leader_->loss()) abandon_other_nodes(*loss);
}

void LiveRunner::absorb(const Bulletin& bulletin) {
  const auto trial = std::ranges::find(trials_, bulletin.trial_id, &Trial::id);
  if (trial == trials_.end() || !trial->busy_nodes.contains(bulletin.node)) return;
  trial->running->observer().absorb(parse_digest(bulletin.digest), trial->running->elapsed_s());
  if (!bulletin.done) return;
  add_usage(trial->usage, bulletin.usage);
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
  if (leader_) leader_->forget(trial.id);
  RunningTrial& running = *trial.running;
  add_usage(trial.usage, running.finish());
  TrialEnd end{trial.id, running.observer().finish(running.elapsed_s(), trial.usage)};
  Verdict& verdict = end.verdict;
  if (verdict.result.score && !setup_.step_time_label().empty()) {
    if (const auto own_s = running.printed_step_s()) trial.step_s = own_s;
    if (trial.step_s) {
      verdict.result.step_s = trial.step_s;
    } else {
      verdict.flags.emplace_back(kNoStepTime);
    }
  }
  if (!trial.abandoned_for.empty()) {  // whatever our own workers made of it
    verdict =
        interruption(std::move(verdict), signal_ ? "signal" : "node_lost", trial.abandoned_for);
  }
  end.hosts = host_labels(trial.part);
  if (verdict.rank)
    end.blamed_host =
        end.hosts[std::min(*verdict.rank / trial.workers_per_node, end.hosts.size() - 1)];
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

// A node that does not decide: it runs what the leader assigns and reports what it sees.
#include <fmt/core.h>

#include <algorithm>
#include <list>

#include "launcher/cluster/kubernetes.h"
#include "tuner/observe/digest.h"
#include "tuner/run/nodes/node_group.h"
#include "tuner/run/running_trial.h"
#include "tuner/text/display.h"

namespace partune::tuner {
namespace {

using Cause = launcher::Ending::Cause;
using Phase = Orders::Phase;
using launcher::Deadline;

constexpr int kReadingsPerBulletin = 2000;  // well within the size of a request
constexpr double kIdlePollS = 0.5;
constexpr double kLastOrdersS = 3;  // a pod waits so long for them, once the group is broken
constexpr double kLeastBulletinGapS = 0.1;
constexpr double kBulletinsPerSecond = 100;  // from all nodes together, exits aside

class Follower {
 public:
  Follower(NodeGroup& group, JobSource& source) : group_(group), source_(source) {}

  int run() {
    say(fmt::format("Node {}: running the trials that {} proposes", group_.self(),
                    group_.host(group_.leader())));
    while (true) {
      // Before the exits, since a scheduler signals the workers at the same moment as us.
      if (const auto signal = signals_.take()) return quit_on(*signal);
      if (const auto mail = group_.inbox().take(); mail && !mail->empty()) {
        if (const auto exit_code = obey(decode_orders(mail->front().value))) return *exit_code;
      }
      if (const auto exit_code = heed_trouble()) return *exit_code;
      if (advance_trials()) continue;
      wait(group_.event_fds());
    }
  }

 private:
  struct Trial {
    std::int64_t id;
    int share;
    std::unique_ptr<RunningTrial> running;
    Deadline next_bulletin{0};
  };

  void wait(std::vector<int> descriptors) {
    for (const Trial& trial : trials_) descriptors.push_back(trial.running->event_fd());
    signals_.wait(descriptors, trials_.empty() ? kIdlePollS : kLogPollS);
  }

  std::optional<int> obey(const Orders& orders) {
    if (orders.phase == Phase::kFinal) return run_final(orders.assignments.at(0));
    if (orders.phase == Phase::kSearching) {
      for (const Assignment& assignment : orders.assignments) take_on(assignment);
      return std::nullopt;
    }
    say(fmt::format("{}: {}", group_.host(group_.leader()), orders.reason));
    if (const auto signal = abandon_trials()) return quit_on(*signal);
    if (orders.phase == Phase::kOver) {
      group_.leave({});
      if (!group_.nodes_get_replaced() || orders.exit_code != launcher::kEvictedExitCode) {
        source_.dismissed(orders.exit_code, orders.reason, saw_metric_);
        return orders.exit_code;
      }
      say_why_waiting("the leading pod was stopped");
    }
    meet_again();
    return std::nullopt;
  }

  // A pod that exited now would count against its Job's limit of failures.
  void say_why_waiting(const std::string& reason) const {
    say(fmt::format("Waiting {:g} s (--node_wait) for the pods to meet again: {}",
                    group_.node_wait_s(), reason));
  }

  void meet_again() {
    group_.regroup();
    give_up_at_.reset();
    last_started_id_ = 0;
    if (group_.leads())
      throw std::runtime_error("the leading node is gone; start the sweep again on every node");
  }

  // The leader, if it lives, calls for regrouping once it has seen the same. From here a dead
  // leader looks like a cut link, which may be mended.
  std::optional<int> heed_trouble() {
    const std::optional<std::string> trouble = group_.trouble();
    if (!trouble) return std::nullopt;
    if (const auto signal = abandon_trials()) return quit_on(*signal);
    if (!give_up_at_) {
      const double wait_s = group_.node_wait_s() - group_.inbox().outage_s();
      give_up_at_ =
          Deadline(group_.nodes_get_replaced()
                       ? kLastOrdersS
                       : std::max(wait_s, allocation_.whole().cluster.heartbeat_timeout_s));
    }
    const bool store_is_gone =
        group_.inbox().is_refused() && !allocation_.whole().cluster.master_is_etcd;
    if (!store_is_gone && !give_up_at_->passed()) return std::nullopt;
    if (group_.nodes_get_replaced()) {
      say_why_waiting(*trouble);
      meet_again();
      return std::nullopt;
    }
    say(fmt::format("Stopped: {}. Run the same command on every node to resume.", *trouble));
    return group_.leave({Cause::kWorkerFailed, 1, *trouble});
  }

  int quit_on(int signal) {
    const launcher::Ending ending{Cause::kSignalled, 128 + signal,
                                  fmt::format("partune received signal {}", signal)};
    group_.announce(ending);
    abandon_trials();
    return group_.leave(ending);
  }

  // Stops the workers without reporting on them. Returns a signal that came meanwhile.
  std::optional<int> abandon_trials() {
    std::optional<int> signal;
    while (!trials_.empty()) {
      if (const auto taken = signals_.take()) signal = taken;
      trials_.remove_if([&](Trial& trial) {
        trial.running->stop(StopReason::kInterrupted);
        if (signal) trial.running->kill();
        trial.running->advance();
        return trial.running->workers_gone();
      });
      if (!trials_.empty()) wait({});
    }
    return signal;
  }

  void take_on(const Assignment& assignment) {
    if (!allocation_.includes(assignment.slot, group_.self()) || give_up_at_) return;
    // The sweep that follows gbs numbers its trials anew.
    if (std::exchange(found_batch_, assignment.found_batch) != assignment.found_batch)
      last_started_id_ = 0;
    if (assignment.trial_id > last_started_id_) start(assignment);
    const auto trial = std::ranges::find(trials_, assignment.trial_id, &Trial::id);
    if (assignment.stop && trial != trials_.end()) trial->running->stop(*assignment.stop);
  }

  void start(const Assignment& assignment) {
    last_started_id_ = assignment.trial_id;
    const search::Config& config = source_.candidate_of(assignment);
    NodeJob job = source_.set_up(assignment, config, group_.self() - assignment.slot.first_node,
                                 JobSource::Role::kFollowingTrial);
    if (assignment.may_download) job.let_download();
    say(fmt::format("Starting trial {}: {}", assignment.trial_id, config.summary()));
    trials_.push_back({assignment.trial_id, assignment.slot.share,
                       std::make_unique<RunningTrial>(group_.workers_of(assignment, job), job,
                                                      TrialPolicy{.sends_digests = true})});
  }

  int run_final(const Assignment& assignment) {
    if (!allocation_.includes(assignment.slot, group_.self())) return group_.leave({});
    const search::Config& config = source_.candidate_of(assignment);
    const NodeJob job =
        source_.set_up(assignment, config, group_.self() - assignment.slot.first_node,
                       JobSource::Role::kFollowingRealJob);
    say("Launching the winner: " + config.summary());
    if (source_.takes_real_job(job)) return group_.leave({});
    return group_.run_to_end(group_.workers_of(assignment, job), job.share.options);
  }

  // Returns whether output was left unread.
  bool advance_trials() {
    bool has_backlog = false;
    trials_.remove_if([&](Trial& trial) {
      const RunningTrial::Progress progress = trial.running->advance();
      has_backlog |= progress.has_backlog;
      const bool done = trial.running->workers_gone();
      if (done || progress.has_exits || trial.next_bulletin.passed()) report(trial, done);
      return done;
    });
    return has_backlog;
  }

  void report(Trial& trial, bool done) {
    Bulletin bulletin{.trial_id = trial.id, .done = done, .share = trial.share};
    if (done) {
      bulletin.usage = trial.running->finish();
      bulletin.host_load = trial.running->host_load();
      bulletin.step_s = trial.running->printed_step_s();
      bulletin.offer = group_.renew_own_offer(trial.share);
    }
    Digest digest = trial.running->observer().take_digest(trial.running->elapsed_s());
    if (digest.empty() && !done) return;
    saw_metric_ |= !digest.readings.empty();
    const std::vector<Reading> readings = std::move(digest.readings);
    auto unsent = readings.begin();
    for (; readings.end() - unsent > kReadingsPerBulletin; unsent += kReadingsPerBulletin) {
      group_.send(
          {.trial_id = trial.id,
           .digest = to_json_text({digest.elapsed_s, {unsent, unsent + kReadingsPerBulletin}})});
    }
    digest.readings.assign(unsent, readings.end());
    bulletin.digest = to_json_text(digest);
    group_.send(std::move(bulletin));
    trial.next_bulletin =
        Deadline(std::max(kLeastBulletinGapS, allocation_.machines() / kBulletinsPerSecond));
  }

  NodeGroup& group_;
  JobSource& source_;
  const Allocation& allocation_ = source_.allocation();
  launcher::SignalQueue signals_;
  std::list<Trial> trials_;
  bool saw_metric_ = false;
  std::int64_t last_started_id_ = 0;
  std::optional<std::int64_t> found_batch_;
  std::optional<Deadline> give_up_at_;  // set while the group is broken
};

}  // namespace

int follow(NodeGroup& group, JobSource& source) { return Follower(group, source).run(); }

}  // namespace partune::tuner

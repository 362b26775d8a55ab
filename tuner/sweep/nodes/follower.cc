#include "tuner/sweep/nodes/follower.h"

#include <fmt/core.h>

#include <algorithm>
#include <list>
#include <unordered_map>

#include "launcher/roles/collective.h"
#include "tuner/sweep/argument_writer.h"
#include "tuner/sweep/console.h"
#include "tuner/sweep/modes/found_batch.h"
#include "tuner/sweep/running_trial.h"
#include "tuner/trial/digest.h"

namespace partune::tuner {
namespace {

using Cause = launcher::Ending::Cause;
using Phase = Orders::Phase;
using launcher::Deadline;

constexpr int kReadingsPerBulletin = 2000;  // well within the size of a request
constexpr double kIdlePollS = 0.5;
constexpr double kLeastBulletinGapS = 0.1;
constexpr double kBulletinsPerSecond = 100;  // from all nodes together, exits aside

class Follower {
 public:
  Follower(Crew& crew, const JobSetup& setup, const search::Problem& problem)
      : crew_(crew), given_(setup), on_cpu_(problem.hardware.is_cpu) {
    list_candidates(problem);
  }

  int run() {
    console_.say(fmt::format("Node {}: running the trials that {} proposes", crew_.self(),
                             crew_.host(crew_.leader())));
    while (true) {
      // Before the exits, since a scheduler signals the workers at the same moment as us.
      if (const auto signal = signals_.take()) return quit_on(*signal);
      if (const auto mail = crew_.inbox().take(); mail && !mail->empty()) {
        if (const auto exit_code = obey(decode_orders(mail->front().value))) return *exit_code;
      }
      if (const auto exit_code = heed_trouble()) return *exit_code;
      if (advance_trials()) continue;
      wait(crew_.event_fds());
    }
  }

 private:
  struct Trial {
    std::int64_t id;
    int share;
    std::unique_ptr<RunningTrial> running;
    Deadline next_bulletin{0};
  };

  const JobSetup& setup() const { return with_batch_ ? with_batch_->sweep.setup() : given_; }

  void list_candidates(const search::Problem& problem) {
    candidates_.clear();
    for (const auto* list : {&problem.candidates, &problem.reprieved}) {
      for (const search::Config& each : *list) candidates_.emplace(each.identity(), &each);
    }
  }

  // The sweep that follows gbs has candidates of its own, and numbers its trials anew.
  void adopt_batch(std::int64_t global_batch_size) {
    if (!given_.spec.search_batch_size || global_batch_size == setup().spec.model.global_batch_size)
      return;
    list_candidates(with_batch_.emplace(given_, global_batch_size).sweep.plan().problem);
    last_started_id_ = 0;
  }

  void wait(std::vector<int> descriptors) {
    for (const Trial& trial : trials_) descriptors.push_back(trial.running->event_fd());
    signals_.wait(descriptors, trials_.empty() ? kIdlePollS : kLogPollS);
  }

  std::optional<int> obey(const Orders& orders) {
    if (!orders.assignments.empty()) adopt_batch(orders.assignments.front().global_batch_size);
    if (orders.phase == Phase::kFinal) return run_final(orders.assignments.at(0));
    if (orders.phase == Phase::kSearching) {
      for (const Assignment& assignment : orders.assignments) take_on(assignment);
      return std::nullopt;
    }
    console_.say(fmt::format("{}: {}", crew_.host(crew_.leader()), orders.reason));
    if (const auto signal = abandon_trials()) return quit_on(*signal);
    if (orders.phase == Phase::kOver) {
      crew_.leave({});
      return orders.exit_code;
    }
    crew_.regroup();
    give_up_at_.reset();
    last_started_id_ = 0;
    if (crew_.leads())
      throw std::runtime_error("the leading node is gone; start the sweep again on every node");
    return std::nullopt;
  }

  // The leader, if it lives, calls for regrouping once it has seen the same. From here a dead
  // leader looks like a cut link, which may be mended.
  std::optional<int> heed_trouble() {
    const std::optional<std::string> trouble = crew_.trouble();
    if (!trouble) return std::nullopt;
    if (const auto signal = abandon_trials()) return quit_on(*signal);
    if (!give_up_at_) {
      const double wait_s = crew_.node_wait_s() - crew_.inbox().outage_s();
      give_up_at_ =
          Deadline(std::max(wait_s, setup().allocation.whole().cluster.heartbeat_timeout_s));
    }
    const bool store_is_gone =
        crew_.inbox().is_refused() && !setup().allocation.whole().cluster.master_is_etcd;
    if (!store_is_gone && !give_up_at_->passed()) return std::nullopt;
    console_.say(
        fmt::format("Stopped: {}. Run the same command on every node to go on.", *trouble));
    return crew_.leave({Cause::kWorkerFailed, 1, *trouble});
  }

  int quit_on(int signal) {
    const launcher::Ending ending{Cause::kSignalled, 128 + signal,
                                  fmt::format("partune received signal {}", signal)};
    crew_.announce(ending);
    abandon_trials();
    return crew_.leave(ending);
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

  const search::Config& candidate_of(const Assignment& assignment) const {
    const auto found = candidates_.find(assignment.identity);
    const Allocation& allocation = setup().allocation;
    if (found == candidates_.end() || assignment.slot.share >= allocation.share_count() ||
        assignment.slot.nodes != setup().part_of(assignment.slot, *found->second).nodes) {
      throw std::runtime_error(
          fmt::format("the leading node proposed \"{}\", which this node's {} does not allow; give "
                      "every node the same files",
                      assignment.identity, setup().spec.path.string()));
    }
    return *found->second;
  }

  std::vector<launcher::Worker> workers_of(const Assignment& assignment, const RunSite& site,
                                           const launcher::LaunchOptions& options) {
    const auto launches = setup().launches(candidate_of(assignment), site);
    return launcher::collective_workers(
        options, setup().part_of(crew_.cluster_of(assignment), options), write_copies(launches));
  }

  void take_on(const Assignment& assignment) {
    if (!setup().allocation.includes(assignment.slot, crew_.self()) || give_up_at_) return;
    if (assignment.trial_id > last_started_id_) start(assignment);
    const auto trial = std::ranges::find(trials_, assignment.trial_id, &Trial::id);
    if (assignment.stop && trial != trials_.end()) trial->running->stop(*assignment.stop);
  }

  void start(const Assignment& assignment) {
    last_started_id_ = assignment.trial_id;
    const search::Config& config = candidate_of(assignment);
    const int node = crew_.self() - assignment.slot.first_node;
    const RunSite site =
        setup()
            .fresh_site(assignment.trial_id, config, node, assignment.name_count, own_folder(node))
            .site;
    const launcher::LaunchOptions options =
        setup().trial_options(assignment.slot.share, config, site, assignment.trial_id);
    console_.say(fmt::format("Starting trial {}: {}", assignment.trial_id, config.summary()));
    trials_.push_back({assignment.trial_id, assignment.slot.share,
                       setup().run(workers_of(assignment, site, options), options,
                                   assignment.slot.share, config, {.on_cpu = on_cpu_})});
  }

  int run_final(const Assignment& assignment) {
    if (!setup().allocation.includes(assignment.slot, crew_.self())) return crew_.leave({});
    const int node = crew_.self() - assignment.slot.first_node;
    const RunSite site{RunSite::Stage::kFinal, "best_cfg",
                       setup().best_cfg_dir() / own_folder(node), node};
    const launcher::LaunchOptions options =
        setup().final_options(assignment.slot.share, site.folder);
    console_.say("Launching the winner: " + candidate_of(assignment).summary());
    return crew_.run_to_end(workers_of(assignment, site, options), options);
  }

  // The leader's files may lie on the same disk.
  static std::string own_folder(int node) { return fmt::format("node_{}", node); }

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
      bulletin.step_s = trial.running->printed_step_s();
      bulletin.offer = crew_.renew_own_offer(trial.share);
    }
    Digest digest = trial.running->observer().take_digest(trial.running->elapsed_s());
    if (digest.empty() && !done) return;
    const std::vector<Reading> readings = std::move(digest.readings);
    auto unsent = readings.begin();
    for (; readings.end() - unsent > kReadingsPerBulletin; unsent += kReadingsPerBulletin) {
      crew_.send(
          {.trial_id = trial.id,
           .digest = to_json_text({digest.elapsed_s, {unsent, unsent + kReadingsPerBulletin}})});
    }
    digest.readings.assign(unsent, readings.end());
    bulletin.digest = to_json_text(digest);
    crew_.send(std::move(bulletin));
    trial.next_bulletin =
        Deadline(std::max(kLeastBulletinGapS, setup().allocation.machines() / kBulletinsPerSecond));
  }

  Crew& crew_;
  const JobSetup& given_;
  std::optional<SweepWithBatch> with_batch_;
  const bool on_cpu_;
  std::unordered_map<std::string, const search::Config*> candidates_;  // by identity
  launcher::SignalQueue signals_;
  Console console_;
  std::list<Trial> trials_;
  std::int64_t last_started_id_ = 0;
  std::optional<Deadline> give_up_at_;  // set while the crew is broken
};

}  // namespace

int follow(Crew& crew, const JobSetup& setup, const search::Problem& problem) {
  return Follower(crew, setup, problem).run();
}

}  // namespace partune::tuner

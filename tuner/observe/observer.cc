#include "tuner/observe/observer.h"

#include <fmt/core.h>

#include <map>
#include <set>
#include <utility>

#include "launcher/text.h"
#include "tuner/observe/digest.h"
#include "tuner/observe/log/rank_log.h"
#include "tuner/observe/trial_state.h"
#include "tuner/text/display.h"

namespace partune::tuner {

struct TrialObserver::State {
  State(const Metric& metric, const TrialPolicy& trial_policy)
      : policy(trial_policy),
        query(metric, policy.settings),
        trial({.is_rate = policy.direction == search::Direction::kMaximize &&
                          MetricName(metric.name).is_speed(),
               .is_running_rate = query.is_running_rate(),
               .is_timed_by_us = metric.is_timed_by_us()},
              metric.series) {}

  // Applies an action to one of this node's logs, and passes on what changed.
  template <typename Action>
  void with_log(int rank, double elapsed_s, Action action) {
    RankLog& log = logs.try_emplace(rank, rank, query, trial.samples(), trial.curves(), other_names)
                       .first->second;
    if (trial.stop_reason()) log.stopping();
    action(log, Moment{elapsed_s, trial.pace().last_s});
    trial.update(log.state());
    undigested_ranks.insert(rank);
  }

  TrialPolicy policy;
  Query query;
  TrialState trial;
  OtherNames other_names;
  std::map<int, RankLog> logs;

  std::set<int> undigested_ranks;
  std::uint64_t digested_changes = 0;
  bool names_due = false;
  std::vector<std::string> names_from_other_nodes;
};

// Where a job has a long warm-up at all, one layout's may outlast another's. A trial that has not
// shown the end of its own may then still be in it.
std::size_t TrialPolicy::steps_beyond_warm_up(std::size_t own, std::size_t steps_after) const {
  constexpr std::size_t kLongWarmUp = 8;
  const bool may_be_inside = longest_warm_up >= kLongWarmUp && 2 * own < kLongWarmUp;
  return std::max(std::max(longest_warm_up, own) + steps_after,
                  may_be_inside ? long_look_steps : 0);
}

void TrialPolicy::learn(const search::Result& result) {
  slowest_startup_s = std::max(slowest_startup_s, result.startup_s);
  slowest_step_s = std::max(slowest_step_s, result.step_s);
  if (!result.score) return;
  longest_warm_up = std::max<std::size_t>(longest_warm_up, result.warm_up_steps);
  longest_stall_period = std::max<std::size_t>(longest_stall_period, result.stall_period);
}

TrialObserver::TrialObserver(const Metric& metric, const TrialPolicy& policy)
    : state_(std::make_unique<State>(metric, policy)) {}

TrialObserver::~TrialObserver() = default;

void TrialObserver::feed(int rank, std::string_view bytes, double elapsed_s) {
  if (bytes.empty()) return;
  state_->with_log(rank, elapsed_s, [&](RankLog& log, Moment now) { log.feed(bytes, now); });
}

void TrialObserver::feed_file(std::string_view bytes, double elapsed_s) {
  feed(kRankOfFile, bytes, elapsed_s);
}

void TrialObserver::saw_work(int rank, double elapsed_s) {
  state_->with_log(rank, elapsed_s, [](RankLog& log, Moment now) { log.used_cpu(now); });
}

void TrialObserver::saw_device_memory(int rank, double peak_mib) {
  state_->trial.curves().add({kDeviceMemory, state_->trial.pace().step_number, rank, peak_mib});
}

void TrialObserver::worker_lost_with_keeper(int rank, double elapsed_s) {
  state_->with_log(rank, elapsed_s, [](RankLog& log, Moment now) { log.lost_with_keeper(now); });
}

void TrialObserver::worker_exited(int rank, int code, double elapsed_s) {
  state_->with_log(rank, elapsed_s, [&](RankLog& log, Moment now) { log.exited(code, now); });
  state_->names_due = true;
}

bool TrialObserver::has_seen_a_step() const {
  return state_->trial.pace().steps > 0 || !state_->trial.samples().empty();
}

double TrialObserver::seconds_without_a_step(double elapsed_s) const {
  return elapsed_s - state_->trial.pace().last_s;
}

std::optional<StopReason> TrialObserver::advice(double elapsed_s) {
  return reason_to_stop(state_->trial, state_->policy, elapsed_s);
}

void TrialObserver::stopping(StopReason reason, double elapsed_s) {
  state_->trial.stopping(reason, elapsed_s);
}

Digest TrialObserver::take_digest(double elapsed_s) {
  State& state = *state_;
  const Samples& samples = state.trial.samples();
  Digest digest{.elapsed_s = elapsed_s, .readings = samples.changed_since(state.digested_changes)};
  state.digested_changes = samples.changes();
  digest.points = state.trial.curves().take_changed();
  for (const int rank : std::exchange(state.undigested_ranks, {})) {
    digest.ranks.push_back(state.trial.ranks().at(rank));
  }
  if (std::exchange(state.names_due, false) && samples.empty()) {
    digest.names = state.other_names.names(state.query.name());
  }
  return digest;
}

void TrialObserver::absorb(const Digest& digest, double elapsed_s) {
  state_->trial.absorb(digest, elapsed_s);
  if (digest.names.empty()) return;
  std::vector<std::string>& names = state_->names_from_other_nodes;
  names.insert(names.end(), digest.names.begin(), digest.names.end());
  names = likeliest_names(names, state_->query.name());
}

Verdict TrialObserver::finish(double elapsed_s, const launcher::DeviceUsage& devices) {
  State& state = *state_;
  for (const auto& entry : state.logs) {
    state.with_log(entry.first, elapsed_s, [](RankLog& log, Moment now) { log.flush(now); });
  }
  Verdict verdict = judge(state.trial, state.policy, elapsed_s, devices);
  for (std::size_t index = 0; index < state.policy.settings.size(); ++index) {
    const auto echoed = [&](const RankState& rank) {
      return (rank.echoes_seen & Query::bit_of_setting(index)) != 0;
    };
    verdict.was_echoed[state.policy.settings[index].name] =
        state.trial.find_rank(echoed) != nullptr;
  }
  if (verdict.result.outcome == search::Outcome::kNoMetric) {
    std::vector<std::string> names = state.other_names.names(state.query.name());
    names.insert(names.end(), state.names_from_other_nodes.begin(),
                 state.names_from_other_nodes.end());
    if (!state.query.metric().file.empty() && !state.logs.contains(kRankOfFile)) {
      verdict.evidence.flags.push_back(storage::Flag::kNoMetricFile);
    }
    verdict.metric_names_seen = likeliest_names(names, state.query.name());
    verdict.evidence.line =
        fmt::format("no log has \"{}\"; names seen: {}", printable(state.query.name()),
                    verdict.metric_names_seen.empty()
                        ? "none"
                        : printable(launcher::join(verdict.metric_names_seen, ", ")));
  }
  return verdict;
}

}  // namespace partune::tuner

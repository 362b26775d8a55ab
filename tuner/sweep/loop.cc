#include "tuner/sweep/loop.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "search/strategy/eligibility.h"
#include "search/strategy/run_off.h"
#include "tuner/plan/sweep_kind.h"
#include "tuner/record/resume.h"
#include "tuner/record/score_scale.h"
#include "tuner/record/withheld.h"
#include "tuner/sweep/accidents.h"
#include "tuner/sweep/allowance.h"
#include "tuner/sweep/common_failure.h"
#include "tuner/sweep/consequences.h"
#include "tuner/sweep/echo_watch.h"
#include "tuner/sweep/trial_length.h"

namespace partune::tuner {
namespace {

using search::Cause;
using search::Decision;
using search::Outcome;
using search::Purpose;
using storage::Trial;

constexpr double kTickS = 0.5;
constexpr std::size_t kFailuresBeforeProbe = 2;
constexpr double kTrialTimeMargin = 1.2;      // over the longest so far
constexpr double kShortestUsefulTrialS = 30;  // assumed until one has been timed

// Those of a sweep that was killed.
std::vector<Trial> with_unfinished_closed(storage::Writer& store, const storage::Run& run) {
  std::vector<Trial> trials = store.trials();
  for (Trial& trial : trials) {
    if (trial.result) continue;
    trial.result = {.outcome = Outcome::kInterrupted, .cause = Cause::kSweepKilled};
    trial.set_aside = true;
    store.finish_trial(run, trial, {});
  }
  return trials;
}

class Loop {
 public:
  Loop(const search::Problem& problem, const SweepRules& rules, TrialRunner& runner,
       storage::Writer& store, const storage::Run& run, const SweepListeners& listeners)
      : problem_(problem),
        rules_(rules),
        runner_(runner),
        store_(store),
        listeners_(listeners),
        strategy_(kind_of(run).make_strategy(problem)),
        state_{{run, with_unfinished_closed(store, run)}},
        length_(state_, problem, rules.limits, policy_for(run, rules.limits, store),
                problem.options.has_run_off() && !rules.repeats_baseline),
        allowance_(state_, problem, rules, store.runs()),
        started_s_(runner.now_s()) {
    estimate_time_left();
  }

  SweepState run() && {
    for (fill_slots(); !running_.empty(); fill_slots()) await_an_end();
    if (state_.run.ending != storage::kRunInterrupted) give_up_on_common_failure();
    if (state_.run.ending == storage::kRunFinished) refuse_unlike_work();
    if (const auto warning = echoes_.warning()) state_.run.notes[kEchoNote] = *warning;
    state_.run.trials_left =
        state_.run.ending == storage::kRunFinished ? 0 : state_.run.trials_left;
    store_.save_progress(state_.run);
    return std::move(state_);
  }

 private:
  void estimate_time_left() {
    double total_s = 0;
    int count = 0;
    for (const search::Observation& trial : history_) {
      if (!trial.result) continue;
      total_s += trial.result->duration_s;
      ++count;
    }
    if (count == 0) return;
    const double trial_s = total_s / count;
    const int rehearsals = allowance_.expects_rehearsal() ? 2 : 0;  // the winner's and the user's
    const double left_s =
        trial_s * (1.0 * state_.run.trials_left / runner_.capacity() + rehearsals);
    state_.estimated_seconds_left = std::min(left_s, allowance_.seconds_left());
  }

  bool has_ended() const { return !state_.run.ending.empty(); }

  void end(std::string_view ending, std::string reason) {
    if (has_ended()) return;
    state_.run.ending = ending;
    state_.run.ending_reason = std::move(reason);
    if (!running_.empty()) runner_.stop();
  }

  void heed_halt() {
    if (auto reason = runner_.halt_reason()) end(storage::kRunInterrupted, std::move(*reason));
  }

  // The first score is awaited, since the time would otherwise be spent for nothing.
  void heed_time_limit() {
    const auto limit = allowance_.time_limit();
    const double search_s = runner_.now_s() - started_s_;
    if (!limit || has_ended() || !state_.leader() ||
        allowance_.earlier_runs_s() + search_s < limit->first)
      return;
    state_.run.search_s = search_s;
    finish_at(limit->second);
  }

  void fill_slots() {
    if (running_.empty() && !has_ended()) runner_.get_ready();
    heed_halt();
    while (!has_ended() && std::ssize(running_) < runner_.capacity() &&
           (running_.empty() || !running_alone_)) {
      if (!running_.empty() && !runner_.can_start()) return;
      if (!(needs_host_check() ? start_host_check()
                               : start_retry() || start_baseline() || start_proposal()))
        return;
    }
  }

  void await_an_end() {
    std::vector<TrialEnd> ends;
    while (ends.empty()) {
      for (SweepListener* listener : listeners_) listener->waiting(state_);
      ends = runner_.events(kTickS);
      heed_halt();
      if (ends.empty()) heed_time_limit();
    }
    for (const TrialEnd& each : ends) record(each);
  }

  // Ends the sweep for now if a trial started now would be cut off, unless others still run.
  bool allocation_suffices() {
    const std::optional<double> left_s = runner_.seconds_left();
    if (!left_s) return true;
    std::optional<double> longest_s;
    for (const search::Observation& trial : history_) {
      if (trial.result && trial.result->outcome == Outcome::kOk) {
        longest_s = std::max(longest_s.value_or(0), trial.result->duration_s);
      }
    }
    const double needed_s = std::min(
        length_.time_limit_s(), longest_s ? kTrialTimeMargin * *longest_s : kShortestUsefulTrialS);
    if (*left_s >= needed_s) return true;
    if (running_.empty()) {
      end(storage::kRunInterrupted,
          fmt::format("the allocation ends in {:.0f} s, and a trial needs about {:.0f} s",
                      std::max(0.0, *left_s), needed_s));
    }
    return false;
  }

  bool needs_host_check() const {
    return hosts_.suspect() && state_.leader() && allowance_.budget().trials > 0;
  }

  bool start_host_check() {
    return running_.empty() &&
           start({.config = state_.leader()->config,
                  .purpose = Purpose::kVerify,
                  .reason = "it worked before, so a failure now would show that a host is faulty"});
  }

  bool start_retry() {
    const Trial* owed = next_retry(state_.trials());
    if (owed == nullptr || (allowance_.budget().trials == 0 && !owed->is_rehearsal())) return false;
    const double left_s = owed->is_rehearsal() ? allowance_.seconds_left()
                                               : allowance_.budget().seconds.value_or(HUGE_VAL);
    if (state_.leader() && left_s <= allowance_.expected_duration_s(owed->config)) return false;
    return start({.config = owed->config,
                  .purpose = owed->is_rehearsal() ? Purpose::kRehearsal : Purpose::kRetry,
                  .retry_of = owed->id,
                  .reason = fmt::format("trial {} was set aside", owed->id),
                  .prediction = owed->prediction});
  }

  bool start_baseline() {
    if (!problem_.baseline || allowance_.budget().trials == 0) return false;
    const search::Observation* known = find_baseline(history_);
    if (known != nullptr && known->config.identity() == problem_.baseline->identity()) return false;
    return start({.config = *problem_.baseline,
                  .purpose = Purpose::kBaseline,
                  .reason = "your own settings"});
  }

  bool start_repeat() {
    if (rules_.repeats_baseline())
      return start(
          {.config = *problem_.baseline, .purpose = Purpose::kRunOff, .reason = "a repeat"});
    end(storage::kRunFinished, "only your own settings were to be measured");
    return false;
  }

  bool start_proposal() {
    if (rules_.repeats_baseline) return start_repeat();
    const auto failures = suspicious_failures();
    if (failures.size() >= kFailuresBeforeProbe && !running_.empty()) return false;
    if (failures.size() > kFailuresBeforeProbe) return false;  // run() gives up

    // Asked even when a limit has been reached, so that a resumed sweep redoes its pruning.
    const Decision decision = strategy_->next(history_, allowance_.budget());
    rule_out(decision.ruled_out);
    state_.pruned_count += std::ssize(decision.ruled_out);
    for (SweepListener* listener : listeners_) listener->pruned(decision.ruled_out);
    if (decision.action != Decision::Action::kRun) {
      if (!running_.empty()) return false;
      if (start_last_check()) return true;
      end(storage::kRunFinished,
          allowance_.lacked_time() ? allowance_.time_limit()->second.reason : decision.reason);
      return false;
    }
    if (const auto limit = allowance_.reached_limit(decision.config)) {
      if (!running_.empty()) return false;
      if (start_last_check()) return true;
      finish_at(*limit);
      return false;
    }

    state_.run.trials_left = std::min(decision.trials_left, *allowance_.budget().trials);
    Trial trial{.config = decision.config,
                .purpose = decision.purpose,
                .reason = decision.reason,
                .prediction = decision.prediction};
    if (failures.size() == kFailuresBeforeProbe) {
      if (auto probe = least_similar(problem_.candidates, failures, history_)) {
        trial = {.config = std::move(*probe),
                 .reason =
                     "very different from the first trials, to see whether every candidate fails "
                     "as they did"};
      }
    }
    if (trial.purpose == Purpose::kRunOff && !running_.empty()) return false;
    return start(std::move(trial));
  }

  // A rehearsal is no trial of the search, so task_limit does not count it.
  bool start_last_check() {
    if (!problem_.baseline) return false;
    const search::Ranking ranking = state_.ranking();
    std::optional<Decision> due;
    if (!allowance_.reached_limit(*problem_.baseline))
      due = search::due_rerun(history_, ranking, state_.run.goal);
    if (!due && rules_.may_rehearse &&
        allowance_.seconds_left() > search::typical_duration_s(history_) / 2)
      due = search::due_rehearsal(ranking);
    return due && start({.config = due->config, .purpose = due->purpose, .reason = due->reason});
  }

  void rule_out(const std::vector<search::RuledOut>& candidates) {
    for (const search::RuledOut& each : candidates) explained_.insert(each.config.identity());
    store_.add_pruned(candidates);
  }

  void finish_at(const Limit& limit) {
    for (const search::Observation& trial : history_)
      explained_.insert(search::KnobSetting::of(trial.config, problem_.knobs).candidate.identity());
    std::vector<search::RuledOut> unreached;
    for (const search::Config& candidate : problem_.candidates) {
      if (explained_.contains(candidate.identity())) continue;
      unreached.push_back({candidate, limit.key, limit.reason + " first"});
    }
    rule_out(unreached);
    end(storage::kRunFinished, limit.reason);
  }

  std::vector<const Trial*> suspicious_failures() const {
    if (!rules_.stop_on_common_failure) return {};
    return common_failures(state_.trials());
  }

  // The failures are set aside, so that the same command tries again once the cause is fixed.
  void give_up_on_common_failure() {
    const auto failures = suspicious_failures();
    if (failures.empty() || state_.run.ending == storage::kRunFailed) return;
    state_.run.ending = storage::kRunFailed;
    state_.run.ending_reason = describe_common_failure(failures, state_.run.metric_name,
                                                       metric_names_seen_, last_blamed_host_);
    std::vector<std::int64_t> ids(failures.size());
    std::ranges::transform(failures, ids.begin(), &Trial::id);
    set_aside(ids);
  }

  void refuse_unlike_work() {
    const std::optional<UnlikeWork> doubt = find_unlike_work(state_.run, state_.trials());
    if (!doubt || !doubt->is_certain) return;
    state_.run.ending = storage::kRunFailed;
    state_.run.ending_reason =
        doubt->message + ". If you set metric_cfg.step, no trial has to run again";
  }

  void set_aside(const std::vector<std::int64_t>& trial_ids) {
    state_.set_aside(trial_ids);
    store_.save_standing(state_.trials());
  }

  bool start(Trial proposed) {
    if (!allocation_suffices()) return false;
    proposed.id = state_.trials().empty() ? 1 : state_.trials().back().id + 1;
    proposed.run_id = state_.run.id;
    proposed.global_batch_size = problem_.model.global_batch_size;
    proposed.started_unix_s = storage::unix_now_s();
    const Purpose purpose = storage::first_purpose(proposed, state_.trials());
    TrialOrder order{proposed.id, proposed.config, length_.policy_for(proposed, purpose)};
    order.is_rehearsal = proposed.is_rehearsal();
    if (purpose == Purpose::kVerify) order.host = hosts_.suspect().value_or("");
    const std::vector<storage::Launch> launches = runner_.prepare(order, proposed);
    const Trial& trial = state_.add(std::move(proposed));
    estimate_time_left();
    const std::vector<storage::Launch> stored = hidden(launches, rules_.mask);
    store_.begin_trial(state_.run, trial, stored);
    edits_[trial.id] = stored.empty() ? std::vector<storage::Edit>{} : stored.front().edits;
    for (SweepListener* listener : listeners_) listener->trial_started(state_, trial);
    runner_.start(order);
    if (!running_.empty()) {
      crowded_.insert(trial.id);
      crowded_.insert(running_.begin(), running_.end());
    }
    running_.insert(trial.id);
    running_alone_ =
        purpose == Purpose::kRunOff || purpose == Purpose::kVerify || order.is_rehearsal;
    return true;
  }

  void record(const TrialEnd& ended) {
    const Verdict& verdict = ended.verdict;
    Trial trial = find_trial(state_.trials(), ended.id);
    trial.result = verdict.result;
    trial.evidence = verdict.evidence;
    claim_own_memory(trial, state_.trials());
    running_.erase(trial.id);
    trial.result->had_neighbours = crowded_.erase(trial.id) > 0;
    if (verdict.result.score) echoes_.record(verdict.was_echoed);
    if (!verdict.metric_names_seen.empty()) metric_names_seen_ = verdict.metric_names_seen;
    hosts_.record(trial, ended.hosts, ended.blamed_host);
    if (ended.hosts.size() > 1) last_blamed_host_ = ended.blamed_host;

    const Findings findings{length_.deserves_longer_try(trial, verdict.score_so_far),
                            echoes_.refusal(), hosts_.culprit(), verdict.metric_names_seen,
                            std::move(edits_.extract(trial.id).mapped())};
    Consequences next = consequences_of(trial, state_, findings, rules_.stop_on_common_failure);
    const bool is_own = storage::first_purpose(trial, state_.trials()) == Purpose::kBaseline;
    if (rules_.study) rules_.study(trial, verdict, is_own);
    if (!state_.leader() && (is_own || !trial.result->score) && rules_.overturns &&
        rules_.overturns(trial))
      next = {!trial.result->score, storage::kRunInterrupted, std::string(kReplanning)};
    if (!verdict.probe_error.empty())
      state_.run.notes["probe"] =
          fmt::format("the probe stepped aside in trial {}: {}", trial.id, verdict.probe_error);
    trial.set_aside = next.is_set_aside;
    if (verdict.result.outcome != Outcome::kInterrupted) {
      state_.run.search_s = runner_.now_s() - started_s_;
    }
    if (!trial.set_aside)
      state_.run.trials_left = std::max<std::int64_t>(0, state_.run.trials_left - 1);
    store_.finish_trial(state_.run, trial, verdict.samples, verdict.series);
    state_.finish(trial);
    if (const auto ids = length_.learn_from(trial, verdict.longest_gap_s); !ids.empty())
      set_aside(ids);
    estimate_time_left();
    for (SweepListener* listener : listeners_) listener->trial_ended(state_, trial);
    if (findings.faulty_host) set_aside(findings.faulty_host->trial_ids);
    if (!next.ending.empty()) end(next.ending, next.ending_reason);
  }

  const search::Problem& problem_;
  const SweepRules& rules_;
  TrialRunner& runner_;
  storage::Writer& store_;
  const SweepListeners& listeners_;
  const std::unique_ptr<search::Strategy> strategy_;

  SweepState state_;
  const search::History& history_ = state_.history();
  TrialLength length_;
  const Allowance allowance_;
  std::unordered_set<std::string> explained_;  // identities that need no further reason
  std::vector<std::string> metric_names_seen_;
  HostWatch hosts_;
  EchoWatch echoes_;
  std::unordered_set<std::int64_t> running_;
  std::map<std::int64_t, std::vector<storage::Edit>> edits_;  // in their commands
  std::unordered_set<std::int64_t> crowded_;  // those of them that have had a neighbour
  std::string last_blamed_host_;              // of a trial on several
  const double started_s_;
  bool running_alone_ = false;  // a run-off or a check, which neighbours must not decide
};

}  // namespace

SweepState run_loop(const search::Problem& problem, const SweepRules& rules, TrialRunner& runner,
                    storage::Writer& store, const storage::Run& run,
                    const SweepListeners& listeners) {
  return Loop(problem, rules, runner, store, run, listeners).run();
}

}  // namespace partune::tuner

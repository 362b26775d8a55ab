#include "tuner/sweep/allowance.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "search/strategy/run_off.h"

namespace partune::tuner {

Allowance::Allowance(const SweepState& state, const search::Problem& problem,
                     const SweepRules& rules, std::span<const storage::Run> runs)
    : state_(state), problem_(problem), rules_(rules) {
  for (const storage::Run& earlier : runs) earlier_runs_s_ += earlier.search_s;
}

std::optional<std::pair<double, Limit>> Allowance::time_limit() const {
  const Limits& limits = rules_.limits;
  const double of_gpus_s = limits.max_gpu_hours.value_or(HUGE_VAL) * 3600 / state_.gpu_count();
  const auto limit = [](double seconds, const char* key, const std::string& value) {
    return std::pair{seconds, Limit{key, fmt::format("{} ({}) was reached", key, value)}};
  };
  if (const auto& seconds = limits.max_search_time_s; seconds && *seconds <= of_gpus_s)
    return limit(*seconds, "max_search_time", fmt::format("{:g} s", *seconds));
  if (!limits.max_gpu_hours) return std::nullopt;
  return limit(of_gpus_s, "max_gpu_hours", fmt::format("{:g}", *limits.max_gpu_hours));
}

double Allowance::spent_s() const { return earlier_runs_s_ + state_.run.search_s; }

double Allowance::seconds_left() const {
  const auto limit = time_limit();
  return limit ? std::max(0.0, limit->first - spent_s()) : HUGE_VAL;
}

bool Allowance::expects_rehearsal() const {
  const auto& leader = state_.leader();
  return rules_.may_rehearse && problem_.baseline && leader && leader->is_probed &&
         !leader->rehearsal;
}

search::Budget Allowance::budget() const {
  search::Budget left{
      .trials = std::max<std::int64_t>(0, rules_.limits.task_limit - std::ssize(state_.history())),
      .spent_s = spent_s()};
  const bool will_rehearse = expects_rehearsal() && state_.leader()->config != *problem_.baseline;
  if (time_limit()) {
    left.seconds = std::max(
        0.0, seconds_left() - (will_rehearse ? search::typical_duration_s(state_.history()) : 0));
  }
  return left;
}

// Slow settings take longer than most, although a repeat may be cut shorter than the first run.
double Allowance::expected_duration_s(const search::Config& config) const {
  constexpr double kShareOfLastRun = 0.8;
  double own_s = 0;
  for (const search::Observation& trial : state_.history()) {
    if (trial.result && trial.config == config) own_s = trial.result->duration_s;
  }
  return std::max(search::typical_duration_s(state_.history()), kShareOfLastRun * own_s);
}

std::optional<Limit> Allowance::reached_limit(const search::Config& next) const {
  const search::Budget left = budget();
  if (left.trials == 0) {
    return Limit{"task_limit",
                 fmt::format("task_limit ({}) was reached", rules_.limits.task_limit)};
  }
  if (left.seconds && (left.seconds == 0.0 || left.seconds < expected_duration_s(next)))
    return time_limit()->second;
  return std::nullopt;
}

// The search plans within its budget, so it may end before the limit with its winner unproven.
bool Allowance::lacked_time() const {
  if (!time_limit() || seconds_left() > 2 * search::typical_duration_s(state_.history()))
    return false;
  const search::Ranking ranking = state_.ranking();
  return ranking.baseline_place > 0 &&
         (expects_rehearsal() || !ranking.gain || ranking.gain->pairs == 0);
}

}  // namespace partune::tuner

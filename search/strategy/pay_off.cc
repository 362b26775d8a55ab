#include "search/strategy/pay_off.h"

#include <fmt/core.h>

#include <algorithm>

#include "search/strategy/run_off.h"

namespace partune::search {
namespace {

// Whoever has asked for a search would rather wait this long than get no answer.
constexpr double kFreeSearchS = 30;

}  // namespace

std::optional<std::string> reason_not_to_pay(const Problem& problem, const History& history,
                                             const Budget& budget, const Standing& leader,
                                             double expected_saving) {
  const auto trial = std::ranges::find(history, leader.typical_trial_id, &Observation::trial_id);
  const std::optional<double> training_s = planned_training_s(problem.goal, *trial->result);
  const double cost_s = typical_duration_s(history);
  if (!training_s || !problem.options.must_pay_off || budget.spent_s + cost_s < kFreeSearchS)
    return std::nullopt;
  const double saving_s = problem.options.planned_runs * *training_s * expected_saving;
  if (saving_s >= cost_s) return std::nullopt;
  return fmt::format("{}: it would take {:.1f} s, and is expected to save {:.1f} s of training",
                     kNotWorthATrial, cost_s, saving_s);
}

bool has_outlasted_training(const Problem& problem, const History& history, const Budget& budget) {
  const Observation* own = find_baseline(history);
  if (!problem.options.must_pay_off || own == nullptr || !own->result) return false;
  const std::optional<double> training_s = planned_training_s(problem.goal, *own->result);
  return training_s &&
         budget.spent_s > std::max(kFreeSearchS, problem.options.planned_runs * *training_s);
}

}  // namespace partune::search

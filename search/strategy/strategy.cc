#include "search/strategy/strategy.h"

#include <algorithm>
#include <stdexcept>

#include "search/strategy/grid.h"
#include "search/strategy/guided.h"
#include "search/strategy/knob_search.h"
#include "search/strategy/listed.h"
#include "search/strategy/run_off.h"

namespace partune::search {
namespace {

struct Entry {
  std::string_view name;
  std::unique_ptr<Strategy> (*make)(const Problem&);
};

constexpr Entry kStrategies[] = {
    {"guided", make_guided},
    {"grid", make_grid},
    {"random", make_random},
    {"customize", make_customize},
};

}  // namespace

std::optional<std::int64_t> planned_steps_of(const Goal& goal, const Result& result) {
  const std::optional<Probed>& probed = result.training.probed;
  if (goal.planned_steps || goal.planned_seconds || !probed) return goal.planned_steps;
  const double steps = probed->job_steps > 0 ? probed->job_steps : probed->named_steps;
  return steps > 0 ? std::optional(static_cast<std::int64_t>(steps)) : std::nullopt;
}

std::optional<double> planned_training_s(const Goal& goal, const Result& result) {
  const std::optional<std::int64_t> steps = planned_steps_of(goal, result);
  return steps && result.step_s ? *steps * *result.step_s : goal.planned_seconds;
}

std::span<const std::string_view> strategy_names() {
  static const std::vector<std::string_view> names = [] {
    std::vector<std::string_view> all;
    for (const Entry& entry : kStrategies) all.push_back(entry.name);
    return all;
  }();
  return names;
}

std::unique_ptr<Strategy> make_strategy(const Problem& problem) {
  const auto* entry = std::ranges::find(kStrategies, problem.options.algorithm, &Entry::name);
  if (entry == std::end(kStrategies)) {
    throw std::invalid_argument("no search algorithm is named " + problem.options.algorithm);
  }
  const bool lacks_run_off = problem.options.has_run_off() && entry->make != make_guided;
  auto plain = lacks_run_off ? with_run_off(entry->make(problem), problem) : entry->make(problem);
  return problem.options.finds_knobs ? with_knobs(std::move(plain), problem) : std::move(plain);
}

}  // namespace partune::search

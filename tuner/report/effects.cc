#include "tuner/report/effects.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "search/model/statistics.h"

namespace partune::tuner {
namespace {

using search::Config;
using search::Dim;
using search::Standing;
using search::Value;

// Null where the dimension makes no difference, given the others.
Value effective_value(const Config& config, const std::string& name) {
  const search::Dimension* known = search::find_dimension(name);
  if (known == nullptr) return config.get(name);
  const bool is_moot = (known->dim == Dim::kStage && config[Dim::kSharding] == 1) ||
                       (known->dim == Dim::kGranularity && config[Dim::kRecompute] == 0);
  return is_moot ? Value{} : search::decode(known->dim, config[known->dim]);
}

using search::is_null;

std::string identity_without(Config config, const std::string& name) {
  return config.set(name, {}).set(Dim::kDp, 1).identity();
}

void add_paired_changes(const std::string& name, const std::vector<Standing>& standings,
                        search::Direction direction, std::map<Value, Level>& levels) {
  const Value winners = effective_value(standings.front().config, name);
  if (is_null(winners)) return;
  levels[winners].is_winners = true;
  if (name == search::dimension(Dim::kDp).key) return;

  std::unordered_map<std::string, const Standing*> references;
  for (const Standing& each : standings) {
    if (effective_value(each.config, name) != winners) continue;
    references.emplace(identity_without(each.config, name), &each);
  }
  std::map<Value, std::vector<double>> changes;
  for (const Standing& each : standings) {
    const Value value = effective_value(each.config, name);
    if (value == winners || is_null(value)) continue;
    const auto twin = references.find(identity_without(each.config, name));
    if (twin == references.end()) continue;
    changes[value].push_back(search::margin_between(each, *twin->second, direction).lead);
  }
  for (auto& [value, all] : changes) {
    levels[value].pairs = std::ssize(all);
    levels[value].paired_change = search::median(all);
  }
}

}  // namespace

std::vector<const storage::Trial*> failed_candidates(const std::vector<storage::Trial>& trials,
                                                     const search::Ranking& ranking) {
  std::unordered_set<std::string> seen;
  for (const Standing& each : ranking.standings) seen.insert(each.config.identity());
  std::vector<const storage::Trial*> failures;
  for (const storage::Trial& trial : std::views::reverse(trials)) {
    if (!trial.counts() || !trial.result || !search::blames_candidate(trial.result->outcome))
      continue;
    if (seen.insert(trial.config.identity()).second) failures.push_back(&trial);
  }
  std::ranges::reverse(failures);
  return failures;
}

std::vector<Effect> dimension_effects(const std::vector<std::string>& names,
                                      const std::vector<storage::Trial>& trials,
                                      const search::Ranking& ranking, search::Direction direction) {
  const std::vector<Standing>& standings = ranking.standings;
  const std::vector<const storage::Trial*> failures = failed_candidates(trials, ranking);
  const bool has_winner = !standings.empty() && !standings.front().breach;
  std::vector<Effect> effects;
  for (const std::string& name : names) {
    std::map<Value, Level> levels;
    for (const Standing& each : standings) {
      Level& level = levels[effective_value(each.config, name)];
      if (level.succeeded++ > 0) continue;
      level.best_score = each.score;
      level.best_can_win = each.is_safe();
      if (has_winner)
        level.best_change = search::margin_between(each, standings.front(), direction).lead;
    }
    for (const storage::Trial* each : failures) {
      Level& level = levels[effective_value(each->config, name)];
      ++(each->result->outcome == search::Outcome::kOom ? level.out_of_memory
                                                        : level.failed_otherwise);
    }
    levels.erase(Value{});
    if (levels.size() < 2) continue;
    if (has_winner) add_paired_changes(name, standings, direction, levels);
    Effect& effect = effects.emplace_back(Effect{name});
    for (const auto& [value, level] : levels) effect.levels.emplace_back(level).value = value;
  }
  return effects;
}

}  // namespace partune::tuner

#include "search/strategy/ranking.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "search/strategy/eligibility.h"

namespace partune::search {
namespace {

constexpr double kPriceOfHeadroom = 0.01;     // a tie must not give away more
constexpr double kMostLostToHeadroom = 0.03;  // nor may it, by the end of its interval
constexpr double kZ95 = 1.96;

struct Runs {
  std::vector<const Observation*> successes;
  bool failed_on_repeat = false;
};

double score_of(const Observation* trial) { return *trial->result->score; }

bool succeeded(const Result& result) {
  return result.outcome == Outcome::kOk && result.score && std::isfinite(*result.score);
}

// One entry per candidate that succeeded, in order of first success.
std::vector<Runs> group_runs(const History& history) {
  std::vector<Runs> groups;
  std::unordered_map<std::string, std::size_t> index;
  for (const Observation& trial : history) {
    if (!trial.result) continue;
    if (succeeded(*trial.result)) {
      const auto [entry, is_new] = index.try_emplace(trial.config.identity(), groups.size());
      if (is_new) groups.emplace_back();
      groups[entry->second].successes.push_back(&trial);
    } else if (blames_candidate(trial.result->outcome)) {
      const auto entry = index.find(trial.config.identity());
      if (entry != index.end()) groups[entry->second].failed_on_repeat = true;
    }
  }
  return groups;
}

// A run that was cut short before the warm-up or the slow steps that a longer one showed does not
// count beside that one.
std::vector<const Observation*> long_enough(const Runs& runs) {
  constexpr std::int64_t kStepsAfterWarmUp = 3;
  std::int64_t needed = 0;
  for (const Observation* trial : runs.successes) {
    const Result& result = *trial->result;
    needed = std::max(needed,
                      result.warm_up_steps + std::max(kStepsAfterWarmUp, 2 * result.stall_period));
  }
  std::vector<const Observation*> kept = runs.successes;
  std::erase_if(kept, [&](const Observation* trial) {
    return trial->result->cut_short && trial->result->steps < needed;
  });
  return kept.empty() ? runs.successes : kept;
}

// Between scores and the values of a Measurement.
class SpeedScale {
 public:
  SpeedScale(const std::vector<Runs>& groups, Direction direction)
      : sign_(direction == Direction::kMaximize ? 1 : -1) {
    double largest = 0;
    bool are_positive = true;
    for (const Runs& runs : groups) {
      for (const Observation* trial : runs.successes) {
        largest = std::max(largest, std::abs(score_of(trial)));
        are_positive &= score_of(trial) > 0;
      }
    }
    if (!are_positive) unit_ = largest > 0 ? largest : 1;
  }

  double value(double score) const { return sign_ * (unit_ ? score / *unit_ : std::log(score)); }
  double moved(double score, double by) const {
    return unit_ ? score + sign_ * by * *unit_ : score * std::exp(sign_ * by);
  }
  double slope(double score) const { return unit_.value_or(score); }
  bool is_logarithmic() const { return !unit_; }

 private:
  double sign_;
  std::optional<double> unit_;  // for a metric that is not always positive
};

std::optional<std::int64_t> step_that_fills(const Result& result, const Goal& goal) {
  const std::optional<double> growth_mib = result.memory_growth_mib_per_step;
  if (!growth_mib || !result.peak_memory_mib || !goal.device_memory_mib) return std::nullopt;
  double planned = goal.planned_steps.value_or(kUsualPlannedSteps);
  if (!goal.planned_steps && goal.planned_seconds && result.step_s)
    planned = *goal.planned_seconds / *result.step_s;
  const double step =
      result.steps + std::max(0.0, *goal.device_memory_mib - *result.peak_memory_mib) / *growth_mib;
  return step <= planned ? std::optional<std::int64_t>(std::ceil(step)) : std::nullopt;
}

const Result& longest_result(const Runs& runs) {
  return *std::ranges::max(runs.successes, {}, [](const Observation* trial) {
            return trial->result->steps;
          })->result;
}

// All but its score.
Standing make_standing(const Runs& runs, const Goal& goal) {
  Standing standing{.config = runs.successes.front()->config,
                    .failed_on_repeat = runs.failed_on_repeat};
  for (const Observation* trial : runs.successes) {
    standing.trial_ids.push_back(trial->trial_id);
    standing.peak_memory_mib = std::max(standing.peak_memory_mib, trial->result->peak_memory_mib);
    if (!standing.breach) standing.breach = first_breach(goal.requirements, *trial->result);
    standing.had_long_look |= !trial->result->cut_short;
    standing.run_off_trials += trial->purpose == Purpose::kRunOff ? 1 : 0;
  }
  standing.memory_growing = longest_result(runs).memory_growing;
  standing.memory_full_at_step = step_that_fills(longest_result(runs), goal);
  standing.within_memory_limit = !goal.memory_limit_mib || !standing.peak_memory_mib ||
                                 *standing.peak_memory_mib < *goal.memory_limit_mib;
  return standing;
}

void add_scores(const std::vector<Runs>& groups, const SpeedScale& scale, Ranking& ranking) {
  std::vector<std::vector<const Observation*>> counted;
  std::vector<Measurement> runs;
  for (const Runs& group : groups) {
    for (const Observation* trial : counted.emplace_back(long_enough(group))) {
      const double score = score_of(trial);
      runs.push_back({counted.size() - 1, static_cast<double>(trial->trial_id), scale.value(score),
                      trial->result->score_error.value_or(0) / scale.slope(score),
                      trial->result->had_neighbours});
    }
  }
  std::ranges::stable_sort(runs, {}, &Measurement::time);
  std::unordered_map<std::size_t, std::size_t> numbers;
  for (Measurement& run : runs)
    run.candidate = numbers.try_emplace(run.candidate, numbers.size()).first->second;
  ranking.noise = std::make_shared<ClusterNoise>(runs);

  for (std::size_t at = 0; at < groups.size(); ++at) {
    Standing& standing = ranking.standings[at];
    standing.candidate = numbers[at];
    standing.score =
        scale.moved(score_of(counted[at].front()), ranking.noise->correction(standing.candidate));
    const auto distance = [&](const Observation* trial) {
      return std::abs(score_of(trial) - standing.score);
    };
    standing.typical_trial_id = std::ranges::min(counted[at], {}, distance)->trial_id;
    // Whatever explains its runs' scatter, the real job will meet it too.
    double squares = 0;
    for (const Observation* trial : counted[at]) squares += distance(trial) * distance(trial);
    const double count = counted[at].size();
    standing.score_error =
        std::max(ranking.noise->error(standing.candidate) * scale.slope(standing.score),
                 std::sqrt(squares) / count);
  }
}

// Lower is safer.
int risk(const Standing& standing) {
  if (standing.breach) return 3;
  if (!standing.within_memory_limit) return 2;
  return standing.is_safe() ? 0 : 1;
}

void sort_standings(std::vector<Standing>& standings, Direction direction) {
  std::ranges::stable_sort(standings, [&](const Standing& a, const Standing& b) {
    if (risk(a) != risk(b)) return risk(a) < risk(b);
    if (risk(a) == 2 && a.peak_memory_mib != b.peak_memory_mib) {
      return a.peak_memory_mib < b.peak_memory_mib;
    }
    return is_better(direction, a.score, b.score);
  });
}

Margin measured_margin(const Ranking& ranking, const Standing& leader, const Standing& other,
                       const SpeedScale& scale, Direction direction) {
  Margin margin = margin_between(leader, other, direction);
  if (!scale.is_logarithmic()) return margin;
  margin.low = std::min(
      margin.lead, std::expm1(ranking.noise->lead_at(leader.candidate, other.candidate, 0.025)));
  margin.high = std::max(
      margin.lead, std::expm1(ranking.noise->lead_at(leader.candidate, other.candidate, 0.975)));
  margin.tie = margin.low <= 0 && margin.high >= 0;
  return margin;
}

void prefer_headroom(Ranking& ranking, const SpeedScale& scale, Direction direction) {
  const Standing& best = ranking.standings.front();
  if (best.run_off_trials == 0 || !best.peak_memory_mib) return;
  auto choice = ranking.standings.begin();
  for (auto rival = choice + 1; rival != ranking.standings.end(); ++rival) {
    if (risk(*rival) != risk(best) || rival->run_off_trials == 0 || rival->memory_growing) continue;
    if (!rival->peak_memory_mib || rival->peak_memory_mib >= choice->peak_memory_mib) continue;
    const Margin margin = measured_margin(ranking, best, *rival, scale, direction);
    if (margin.tie && margin.lead <= kPriceOfHeadroom && margin.high <= kMostLostToHeadroom)
      choice = rival;
  }
  std::rotate(ranking.standings.begin(), choice, choice + 1);
}

// A change must be worth making. Whichever is then first gets its gain over the baseline.
void weigh_against_baseline(const Config& config, Ranking& ranking, const SpeedScale& scale,
                            Direction direction) {
  std::vector<Standing>& standings = ranking.standings;
  const auto baseline = std::ranges::find(
      standings, config.identity(), [](const Standing& each) { return each.config.identity(); });
  if (baseline == standings.end()) return;
  const Margin gain = measured_margin(ranking, standings.front(), *baseline, scale, direction);
  const bool stays = risk(*baseline) == risk(standings.front()) && (gain.tie || gain.lead <= 0);
  if (baseline == standings.begin() || (stays && baseline->is_safe())) {
    std::rotate(standings.begin(), baseline, baseline + 1);
    ranking.baseline_place = 0;
    ranking.gain = {.low = 0, .high = 0, .tie = true};
  } else {
    ranking.baseline_place = baseline - standings.begin();
    ranking.gain = gain;
  }
}

}  // namespace

const Observation* find_baseline(const History& history) {
  const auto found = std::find_if(history.rbegin(), history.rend(), [](const Observation& trial) {
    return trial.purpose == Purpose::kBaseline;
  });
  return found == history.rend() ? nullptr : &*found;
}

bool blames_candidate(Outcome outcome) {
  return outcome != Outcome::kOk && outcome != Outcome::kCommError &&
         outcome != Outcome::kInterrupted;
}

Margin margin_between(const Standing& leader, const Standing& other, Direction direction) {
  // A job that takes half the time is 100% better, like one with twice the throughput.
  const bool maximize = direction == Direction::kMaximize;
  const double gap = maximize ? leader.score - other.score : other.score - leader.score;
  const double base = std::abs(maximize ? other.score : leader.score);
  const double scale = base > 0 ? base : std::max(std::abs(gap), 1.0);
  const double half_width =
      kZ95 * std::hypot(leader.score_error.value_or(0), other.score_error.value_or(0));
  return {.lead = gap / scale,
          .low = (gap - half_width) / scale,
          .high = (gap + half_width) / scale,
          .tie = std::abs(gap) <= half_width};
}

Ranking rank_candidates(const History& history, const Goal& goal) {
  const std::vector<Runs> groups = group_runs(history);
  const SpeedScale scale(groups, goal.direction);
  Ranking ranking;
  auto& standings = ranking.standings;
  for (const Runs& runs : groups) standings.push_back(make_standing(runs, goal));
  add_scores(groups, scale, ranking);
  const Observation* baseline = find_baseline(history);
  judge_training(history, goal, standings);
  sort_standings(standings, goal.direction);
  const bool has_rivals = standings.size() > 1 && standings[0].within_memory_limit;
  if (has_rivals) prefer_headroom(ranking, scale, goal.direction);
  if (baseline) weigh_against_baseline(baseline->config, ranking, scale, goal.direction);
  if (has_rivals && risk(standings[0]) == risk(standings[1])) {
    ranking.margin = measured_margin(ranking, standings[0], standings[1], scale, goal.direction);
  }
  return ranking;
}

}  // namespace partune::search

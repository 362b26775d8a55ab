#include "search/strategy/ranking.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "search/model/statistics.h"
#include "search/strategy/eligibility.h"
#include "search/strategy/same_steps.h"

namespace partune::search {
namespace {

constexpr double kPriceOfHeadroom = 0.01;     // a tie must not give away more
constexpr double kMostLostToHeadroom = 0.03;  // nor may it, by the end of its interval
constexpr double kPriceOfFewerChanges = 0.02;
constexpr double kNearARun = 0.03;
constexpr double kLateChangeThatMatters = 0.1;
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

// A run that ended within the warm-up, or was cut short before the slow steps, that a longer one
// showed does not count beside that one.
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
    const Result& result = *trial->result;
    const auto outlasts = [&](const Observation* twin) {
      return !share_steady_steps(result, *twin->result) && twin->result->steps > result.steps;
    };
    return result.cut_short ? result.steps < needed : std::ranges::any_of(runs.successes, outlasts);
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
  const double late = late_cost(longest_result(runs));
  if (late > 0 && std::abs(std::log(late)) > kLateChangeThatMatters) standing.late_cost = late;
  standing.memory_growing = longest_result(runs).memory_growing;
  standing.memory_full_at_step = step_that_fills(longest_result(runs), goal);
  standing.within_memory_limit = !goal.memory_limit_mib || !standing.peak_memory_mib ||
                                 *standing.peak_memory_mib < *goal.memory_limit_mib;
  return standing;
}

// The most that other load may have slowed a run, as a logarithm.
double slowdown_by_load(const Observation* trial) {
  constexpr double kLeastShare = 0.05;  // less is part of the noise
  constexpr double kMostShare = 0.8;
  const double share = trial->result->host_load.delay_share;
  return share >= kLeastShare ? -std::log1p(-std::min(share, kMostShare)) : 0;
}

// The runs that count, in the order of time, and what they say of any two candidates.
class Comparison {
 public:
  Comparison(const std::vector<Runs>& groups, Direction direction)
      : direction_(direction), scale_(groups, direction) {
    std::vector<std::pair<const Observation*, std::size_t>> counted;
    for (std::size_t group = 0; group < groups.size(); ++group) {
      for (const Observation* trial : long_enough(groups[group]))
        counted.emplace_back(trial, group);
    }
    std::ranges::sort(counted, {}, [](const auto& each) { return each.first->trial_id; });
    for (const auto& [trial, group] : counted) {
      const std::size_t candidate = numbers_.try_emplace(group, numbers_.size()).first->second;
      by_candidate_.resize(numbers_.size());
      by_candidate_[candidate].push_back(trials_.size());
      trials_.push_back(trial);
      runs_.push_back({.candidate = candidate,
                       .time = static_cast<double>(trial->trial_id),
                       .had_neighbours = trial->result->had_neighbours});
    }
    measure_runs();
    noise_ = std::make_shared<ClusterNoise>(runs_);
  }

  // To standings that are still in the order of the groups.
  void add_scores(Ranking& ranking) const {
    ranking.noise = noise_;
    ranking.needs_step_costs = has_aligned_;
    for (std::size_t group = 0; group < ranking.standings.size(); ++group) {
      add_score(numbers_.at(group), ranking.standings[group]);
      ranking.needs_step_costs |= ranking.standings[group].late_cost != 1;
    }
  }

  // Between runs in turn the cluster has no time to change, and they were not picked for their
  // luck. So they give the lead if they are trusted, or if they refute what all runs suggest.
  Margin margin(const Standing& leader, const Standing& other, bool trusts_pairs) const {
    Margin margin = margin_between(leader, other, direction_);
    const std::vector<double> in_turn = leads_in_turn(leader.candidate, other.candidate);
    margin.pairs = std::ssize(in_turn);
    if (!scale_.is_logarithmic()) return margin;
    double lead = std::log1p(margin.lead);
    double low = std::min(lead, noise_->lead_at(leader.candidate, other.candidate, 0.025));
    double high = std::max(lead, noise_->lead_at(leader.candidate, other.candidate, 0.975));
    const double seen = in_turn.empty() ? lead : median(in_turn);
    if (!in_turn.empty() && (trusts_pairs || seen < low || seen > high)) {
      // They lack the first run of each.
      const double widening = std::sqrt(1 + 2.0 / (margin.pairs + 1));
      low = std::min(low, seen - widening * (lead - low));
      high = std::max(high, seen + widening * (high - lead));
      lead = seen;
    }
    margin.tie = low <= 0 && high >= 0;
    // Load need not slow two candidates alike, and may have slowed just one.
    const double below = least_slowdown(other.candidate);
    const double above = least_slowdown(leader.candidate);
    margin.load_allowance = below + above;
    if (!in_turn.empty()) margin.lead = std::expm1(lead);
    margin.low = std::min(margin.lead, std::expm1(low - below));
    margin.high = std::max(margin.lead, std::expm1(high + above));
    return margin;
  }

 private:
  double least_slowdown(std::size_t candidate) const {
    double least = HUGE_VAL;
    for (const std::size_t at : by_candidate_[candidate])
      least = std::min(least, slowdown_by_load(trials_[at]));
    return least;
  }

  void measure_runs() {
    std::vector<Alignment> alignments(trials_.size());
    if (scale_.is_logarithmic()) alignments = align_steps(trials_);
    for (std::size_t at = 0; at < runs_.size(); ++at) {
      const double score = score_of(trials_[at]);
      const double own_error = trials_[at]->result->score_error.value_or(0) / scale_.slope(score);
      const double more_load = slowdown_by_load(trials_[at]) - least_slowdown(runs_[at].candidate);
      runs_[at].value = scale_.value(score) - std::log(alignments[at].cost);
      runs_[at].error = std::hypot(alignments[at].error.value_or(own_error), more_load / 2);
      has_aligned_ |= alignments[at].error.has_value();
    }
  }

  void add_score(std::size_t candidate, Standing& standing) const {
    const std::vector<std::size_t>& own = by_candidate_[candidate];
    const auto score_at = [&](std::size_t at) { return score_of(trials_[at]); };
    const double first = score_at(own.front());
    const double estimate = scale_.moved(
        first, runs_[own.front()].value - scale_.value(first) + noise_->correction(candidate));
    const auto distance = [&](std::size_t at) { return std::abs(score_at(at) - estimate); };
    const std::size_t typical = std::ranges::min(own, {}, distance);
    const auto [low, high] = std::ranges::minmax(own, {}, score_at);
    standing.candidate = candidate;
    standing.typical_trial_id = trials_[typical]->trial_id;
    standing.score = distance(typical) <= kNearARun * scale_.slope(score_at(typical))
                         ? std::clamp(estimate, score_at(low), score_at(high))
                         : score_at(typical);
    if (standing.score != 0) standing.correction = estimate / standing.score;
    // Whatever explains its runs' scatter, the real job will meet it too.
    double squares = 0;
    for (const std::size_t at : own) squares += std::pow(score_at(at) - standing.score, 2);
    standing.score_error = std::max(noise_->error(candidate) * scale_.slope(standing.score),
                                    std::sqrt(squares) / own.size());
  }

  std::vector<double> leads_in_turn(std::size_t leader, std::size_t other) const {
    std::vector<double> leads;
    for (const std::size_t own : by_candidate_[leader]) {
      for (const std::size_t next : {own - 1, own + 1}) {
        const bool is_pair = next < runs_.size() && runs_[next].candidate == other &&
                             trials_[own]->purpose == Purpose::kRunOff &&
                             trials_[next]->purpose == Purpose::kRunOff &&
                             share_steady_steps(*trials_[own]->result, *trials_[next]->result);
        if (is_pair) leads.push_back(runs_[own].value - runs_[next].value);
      }
    }
    return leads;
  }

  Direction direction_;
  SpeedScale scale_;
  std::vector<const Observation*> trials_;
  std::vector<Measurement> runs_;                         // beside them
  std::unordered_map<std::size_t, std::size_t> numbers_;  // of the candidates, by group
  std::vector<std::vector<std::size_t>> by_candidate_;    // places in runs_
  std::shared_ptr<const ClusterNoise> noise_;
  bool has_aligned_ = false;
};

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
    return is_better(direction, a.comparable_score(), b.comparable_score());
  });
}

std::size_t count_changes(const Config& config, const Config* baseline) {
  if (baseline == nullptr) return 0;
  return std::ranges::count_if(config.settings(), [&](const Setting& setting) {
    return setting.value != baseline->get(setting.name);
  });
}

void settle_tie(std::vector<Standing>& standings, const Config* baseline,
                const Comparison& comparison, Direction direction) {
  const Standing& best = standings.front();
  auto choice = standings.begin();
  for (auto rival = choice + 1; rival != standings.end(); ++rival) {
    if (risk(*rival) != risk(best) ||
        margin_between(best, *rival, direction).lead > kPriceOfFewerChanges)
      break;
    const std::size_t changes = count_changes(rival->config, baseline);
    const std::size_t to_beat = count_changes(choice->config, baseline);
    const bool has_more_room = best.run_off_trials > 0 && rival->run_off_trials > 0 &&
                               rival->peak_memory_mib &&
                               rival->peak_memory_mib < choice->peak_memory_mib;
    if (rival->memory_growing || changes > to_beat || (changes == to_beat && !has_more_room))
      continue;
    const Margin margin = comparison.margin(best, *rival, /*trusts_pairs=*/false);
    const bool is_cheap = margin.lead <= kPriceOfHeadroom && margin.high <= kMostLostToHeadroom;
    if (margin.tie && (changes < to_beat || is_cheap)) choice = rival;
  }
  std::rotate(standings.begin(), choice, choice + 1);
}

// A change must be worth making. Whichever is then first gets its gain over the baseline.
void weigh_against_baseline(const Config& config, Ranking& ranking, const Comparison& comparison) {
  std::vector<Standing>& standings = ranking.standings;
  const auto baseline = std::ranges::find(
      standings, config.identity(), [](const Standing& each) { return each.config.identity(); });
  if (baseline == standings.end()) return;
  const Margin gain = comparison.margin(standings.front(), *baseline, /*trusts_pairs=*/true);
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
  const double gap = (leader.comparable_score() - other.comparable_score()) * (maximize ? 1 : -1);
  const double base = std::abs((maximize ? other : leader).comparable_score());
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
  const Comparison comparison(groups, goal.direction);
  Ranking ranking;
  auto& standings = ranking.standings;
  for (const Runs& runs : groups) standings.push_back(make_standing(runs, goal));
  comparison.add_scores(ranking);
  const Observation* baseline = find_baseline(history);
  std::vector<Successes> successes;
  successes.reserve(groups.size());
  for (const Runs& runs : groups) successes.emplace_back(runs.successes);
  judge_training(successes, baseline, goal, standings);
  sort_standings(standings, goal.direction);
  const bool has_rivals = standings.size() > 1 && standings[0].within_memory_limit;
  const Config* users = baseline ? &baseline->config : nullptr;
  if (has_rivals) settle_tie(standings, users, comparison, goal.direction);
  if (users) weigh_against_baseline(*users, ranking, comparison);
  if (has_rivals && risk(standings[0]) == risk(standings[1])) {
    ranking.margin =
        comparison.margin(standings[0], standings[1], ranking.baseline_place.value_or(2) < 2);
  }
  return ranking;
}

}  // namespace partune::search

#include "search/strategy/evidence.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace partune::search {
namespace {

constexpr double kQuietRunNoise = 0.01;

std::optional<double> if_positive(std::optional<double> value) {
  return value && std::isfinite(*value) && *value > 0 ? value : std::nullopt;
}

// Judged by the leader's trial. Even a quick failure has to be cleaned up after.
double startup_share_of(const History& history, const Ranking& ranking) {
  constexpr double kLeastShare = 0.25;
  constexpr double kIfUnknown = 0.5;
  // A smaller saving is not worth having, and the clock's jitter would then choose the trials.
  constexpr double kLeastSavingS = 5;
  if (ranking.standings.empty()) return 1;
  const Result& result = *std::ranges::find(history, ranking.standings.front().typical_trial_id,
                                            &Observation::trial_id)
                              ->result;
  if (!result.startup_s || result.duration_s <= 0) return kIfUnknown;
  if (result.duration_s - *result.startup_s < kLeastSavingS) return 1;
  return std::clamp(*result.startup_s / result.duration_s, kLeastShare, 1.0);
}

}  // namespace

CostScale::CostScale(const Ranking& ranking, Direction direction)
    : sign_(direction == Direction::kMaximize ? -1 : 1) {
  if (std::ranges::all_of(ranking.standings, [](const Standing& s) { return s.score > 0; })) return;
  double largest = 0;
  for (const Standing& standing : ranking.standings) {
    largest = std::max(largest, std::abs(standing.score));
  }
  const double best = std::abs(ranking.standings.front().score);
  unit_ = largest > 0 ? std::max(best, largest / 10) : 1;
}

double CostScale::cost(double score) const {
  return sign_ * (unit_ ? score / *unit_ : std::log(score));
}

double CostScale::score(double cost) const {
  return unit_ ? sign_ * cost * *unit_ : std::exp(sign_ * cost);
}

double CostScale::noise(double score, double error) const { return error / unit_.value_or(score); }

ModelEvidence::ModelEvidence(const History& history, const Goal& goal,
                             const std::function<Profile(const Config&)>& profile_of)
    : ranking(rank_candidates(history, goal)),
      scale(ranking, goal.direction),
      startup_share(startup_share_of(history, ranking)) {
  std::unordered_map<std::int64_t, const Standing*> by_typical_trial;
  for (const Standing& standing : ranking.standings) {
    by_typical_trial[standing.typical_trial_id] = &standing;
    // A baseline may lead although another is a little faster, which is then the one to beat.
    const bool may_lead = !best_cost || ranking.baseline_place == 0;
    if (may_lead && standing.is_safe())
      best_cost = std::min(best_cost.value_or(HUGE_VAL), scale.cost(standing.comparable_score()));
  }
  for (const Observation& trial : history) {
    const Profile* profile = &profiles.emplace_back(profile_of(trial.config));
    if (!trial.result) {
      running.push_back(profile);
    } else if (const auto found = by_typical_trial.find(trial.trial_id);
               found != by_typical_trial.end()) {
      const Standing& standing = *found->second;
      // Until repeats have measured it, the search goes by the noise of a quiet cluster. The
      // run-off reopens the search if there is more.
      const double error =
          ranking.noise->is_assumed()
              ? std::hypot(kQuietRunNoise * standing.score, trial.result->score_error.value_or(0))
              : *standing.score_error;
      timings.push_back({.trial_id = trial.trial_id,
                         .profile = profile,
                         .cost = scale.cost(standing.comparable_score()),
                         .noise = scale.noise(standing.score, error),
                         .step_s = if_positive(trial.result->step_s)});
      memory.push_back({profile, true, if_positive(standing.peak_memory_mib),
                        trial.result->memory_of_first_stage});
      is_probed |= standing.is_probed;
      successes.push_back(traits_of(trial.config));
    } else if (trial.result->outcome == Outcome::kOom && trial.result->device_oom) {
      memory.push_back({profile, false});
    } else if (blames_candidate(trial.result->outcome) && trial.result->cause != Cause::kGpuOom) {
      // Any other OOM of the device was one that somebody else's memory may have caused.
      failures.push_back(traits_of(trial.config));
    }
  }
}

std::vector<TimeEvidence> ModelEvidence::timings_under(
    std::span<const MemoryHypothesis> hypotheses) const {
  std::vector<TimeEvidence> result = timings;
  for (TimeEvidence& trial : result) {
    for (const MemoryHypothesis& hypothesis : hypotheses) {
      const double peak_mib = hypothesis.usage(*trial.profile).peak_mib;
      trial.pressure += hypothesis.pressure(peak_mib) / hypotheses.size();
    }
  }
  return result;
}

}  // namespace partune::search

#include "search/strategy/cluster_noise.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>

namespace partune::search {
namespace {

struct PriorShare {
  double size;
  double share;
};

// What is believed of a cluster before any repeat. None of it is fitted: runs are reported to
// differ by up to 5%, and speed to move by 10% to 20%.
constexpr PriorShare kNoiseLevels[] = {{0.002, 0.13}, {0.005, 0.17}, {0.01, 0.2}, {0.02, 0.18},
                                       {0.04, 0.22},  {0.08, 0.07},  {0.2, 0.03}};
constexpr PriorShare kWanderLevels[] = {{0.015, 0.07}, {0.035, 0.1}, {0.07, 0.05}};
constexpr PriorShare kJump{0.15, 0.18};
constexpr PriorShare kAccident{0.4, 0.05};
constexpr double kFastAccidentOdds = 0.15;  // nearly all accidents slow a run
constexpr double kOddsOfAnotherAccident = 0.15;
constexpr double kSteadyShare = 0.55;
constexpr double kNeighbourEffect = 0.1;    // shared by all trials that had any
constexpr double kNeighbourScatter = 0.08;  // since layouts suffer unequally

// Beyond these sizes the cluster is taken to be steady.
constexpr std::size_t kMostRuns = 400;
constexpr std::size_t kMostRepeats = 60;
constexpr std::size_t kMostJumpTimes = 24;
constexpr std::size_t kMostAccidents = 6;
constexpr double kLeastAccident = 0.05;
constexpr double kNegligibleWeight = 1e-4;

double dot(const std::vector<double>& one, const std::vector<double>& other) {
  return std::inner_product(one.begin(), one.end(), other.begin(), 0.0);
}

}  // namespace

double ClusterNoise::Cluster::covariance(const Measurement& one, const Measurement& other,
                                         double last_time) const {
  const double later = std::max(one.time, other.time);
  double sum = wander * wander * (last_time - later);
  if (later < jump_time) sum += kJump.size * kJump.size;
  const bool are_crowded = minds_neighbours && one.had_neighbours && other.had_neighbours;
  if (are_crowded) sum += kNeighbourEffect * kNeighbourEffect;
  if (one.time != other.time) return sum;
  if (are_crowded) sum += kNeighbourScatter * kNeighbourScatter;
  if (std::ranges::count(accident_times, one.time) > 0) sum += kAccident.size * kAccident.size;
  return sum + noise * noise + one.error * one.error;
}

ClusterNoise::ClusterNoise(std::span<const Measurement> runs) {
  for (const Measurement& run : runs) {
    if (run.candidate == firsts_.size()) firsts_.push_back(run);
    last_time_ = run.time;
  }
  const std::size_t repeats = runs.size() - firsts_.size();
  is_assumed_ = repeats == 0;
  if (is_assumed_ || repeats > kMostRepeats || runs.size() > kMostRuns) {
    assume_steady_cluster(runs);
  } else {
    weigh_explanations(runs);
  }
  summarise();
}

std::vector<ClusterNoise::Explanation> ClusterNoise::list_explanations(
    std::span<const Measurement> runs) const {
  std::vector<Explanation> kinds{{{}, kSteadyShare}};
  for (const auto [size, share] : kWanderLevels) kinds.push_back({{.wander = size}, share});
  const std::size_t stride = (runs.size() - 2) / kMostJumpTimes + 1;
  for (std::size_t at = 1; at < runs.size(); at += stride) {
    kinds.push_back({{.jump_time = runs[at].time}, kJump.share * stride / (runs.size() - 1)});
  }
  // Any repeated run alone may have been an accident, or those that lag their twins most together.
  std::vector<std::pair<double, double>> lags;  // with their times
  for (const Measurement& run : runs) {
    std::optional<double> best_twin;
    for (const Measurement& other : runs) {
      if (other.candidate == run.candidate && other.time != run.time)
        best_twin = std::max(best_twin, std::optional(other.value));
    }
    if (!best_twin) continue;
    const double odds = run.value < *best_twin ? 1 : kFastAccidentOdds;
    kinds.push_back({{.accident_times = {run.time}}, odds * kAccident.share / runs.size()});
    if (*best_twin - run.value > kLeastAccident)
      lags.emplace_back(*best_twin - run.value, run.time);
  }
  std::ranges::sort(lags, std::greater());
  Explanation several{{}, kAccident.share / runs.size() / kOddsOfAnotherAccident};
  for (const auto& [lag, time] : std::span(lags).first(std::min(lags.size(), kMostAccidents))) {
    several.cluster.accident_times.push_back(time);
    several.weight *= kOddsOfAnotherAccident;
    if (several.cluster.accident_times.size() > 1) kinds.push_back(several);
  }

  std::vector<Explanation> all;
  const bool had_neighbours = std::ranges::any_of(runs, &Measurement::had_neighbours);
  for (const Explanation& kind : kinds) {
    for (const auto [size, share] : kNoiseLevels) {
      Explanation& each = all.emplace_back(kind);
      each.cluster.noise = size;
      each.weight *= share;
      if (had_neighbours) all.emplace_back(Explanation(each)).cluster.minds_neighbours = true;
    }
  }
  return all;
}

void ClusterNoise::weigh_explanations(std::span<const Measurement> runs) {
  std::vector<Measurement> repeats;
  for (const Measurement& run : runs) {
    if (run.time != firsts_[run.candidate].time) repeats.push_back(run);
  }
  const Eigen::Index count = std::ssize(repeats);
  Eigen::VectorXd changes(count);  // since the candidate's first run
  for (Eigen::Index at = 0; at < count; ++at)
    changes[at] = repeats[at].value - firsts_[repeats[at].candidate].value;
  // Between a run's disturbance and one of the changes.
  const auto with_change = [&](const Cluster& cluster, const Measurement& run, Eigen::Index at) {
    return cluster.covariance(run, repeats[at], last_time_) -
           cluster.covariance(run, firsts_[repeats[at].candidate], last_time_);
  };
  Eigen::MatrixXd between_changes = Eigen::MatrixXd::Zero(count, count);  // the lower triangle
  Eigen::LLT<Eigen::MatrixXd> factor;
  Eigen::VectorXd surprises;
  const auto confront = [&](const Cluster& cluster) {
    for (Eigen::Index row = 0; row < count; ++row) {
      for (Eigen::Index at = 0; at <= row; ++at) {
        between_changes(row, at) = with_change(cluster, repeats[row], at) -
                                   with_change(cluster, firsts_[repeats[row].candidate], at);
      }
    }
    surprises = factor.compute(between_changes).matrixL().solve(changes);
  };

  explanations_ = list_explanations(runs);
  for (Explanation& each : explanations_) {
    confront(each.cluster);
    each.weight = std::log(each.weight) - surprises.squaredNorm() / 2 -
                  factor.matrixLLT().diagonal().array().log().sum();
  }
  const double highest = std::ranges::max(explanations_, {}, &Explanation::weight).weight;
  for (Explanation& each : explanations_) each.weight = std::exp(each.weight - highest);
  std::erase_if(explanations_,
                [](const Explanation& each) { return each.weight < kNegligibleWeight; });

  for (Explanation& each : explanations_) {
    confront(each.cluster);
    for (const Measurement& first : firsts_) {
      auto explained = Eigen::VectorXd::Map(each.explained.emplace_back(count).data(), count);
      for (Eigen::Index at = 0; at < count; ++at)
        explained[at] = with_change(each.cluster, first, at);
      factor.matrixL().solveInPlace(explained);
      each.corrections.push_back(-explained.dot(surprises));
    }
  }
}

// One explanation, in closed form: each candidate's runs are averaged.
void ClusterNoise::assume_steady_cluster(std::span<const Measurement> runs) {
  Explanation& steady = explanations_.emplace_back(Explanation{{.noise = kAssumedRunNoise}, 1});
  std::vector<double> counts(firsts_.size());
  steady.corrections.resize(firsts_.size());
  double squares = 0;
  for (const Measurement& run : runs) {
    double& mean = steady.corrections[run.candidate];
    const double change = run.value - firsts_[run.candidate].value;
    const double before = change - mean;
    mean += before / ++counts[run.candidate];
    squares += before * (change - mean);
  }
  if (is_assumed_) return;
  const double noise =
      std::max(kNoiseLevels[0].size, std::sqrt(squares / (runs.size() - firsts_.size())));
  steady.cluster.noise = 0;
  run_noise_ = noise;
  for (Measurement& first : firsts_) {
    first.error = std::hypot(first.error, noise) / std::sqrt(counts[first.candidate]);
  }
}

void ClusterNoise::summarise() {
  double total = 0;
  double of_steady = 0;
  for (const Explanation& each : explanations_) {
    total += each.weight;
    of_steady += each.cluster.is_steady() ? each.weight : 0;
  }
  // A score stays as it was measured, unless the cluster has probably changed.
  const bool has_drifted = of_steady < total / 4;
  corrections_.resize(firsts_.size());
  for (Explanation& each : explanations_) {
    const double share = has_drifted                ? each.weight / total
                         : each.cluster.is_steady() ? each.weight / of_steady
                                                    : 0;
    each.weight /= total;
    run_noise_ += each.weight * each.cluster.noise;
    for (std::size_t at = 0; at < firsts_.size(); ++at)
      corrections_[at] += share * each.corrections[at];
  }
  errors_.resize(firsts_.size());
  for (std::size_t at = 0; at < firsts_.size(); ++at) {
    for (const Explanation& each : explanations_) {
      errors_[at] += each.weight * (covariance(each, at, at) +
                                    std::pow(each.corrections[at] - corrections_[at], 2));
    }
    errors_[at] = std::sqrt(errors_[at]);
    if (has_drifted) drift_ = std::max(drift_, std::abs(corrections_[at]));
  }
}

double ClusterNoise::covariance(const Explanation& explanation, std::size_t one,
                                std::size_t other) const {
  const double prior = explanation.cluster.covariance(firsts_[one], firsts_[other], last_time_);
  const auto& explained = explanation.explained;
  return explained.empty() ? prior : prior - dot(explained[one], explained[other]);
}

double ClusterNoise::chance_of_lead(std::size_t candidate, std::size_t other,
                                    double least_lead) const {
  double chance = 0;
  for (const Explanation& each : explanations_) {
    const double lead = firsts_[candidate].value + each.corrections[candidate] -
                        firsts_[other].value - each.corrections[other];
    const double variance = covariance(each, candidate, candidate) +
                            covariance(each, other, other) - 2 * covariance(each, candidate, other);
    chance += each.weight * std::erfc((least_lead - lead) / std::sqrt(2 * variance)) / 2;
  }
  return chance;
}

double ClusterNoise::lead_at(std::size_t candidate, std::size_t other, double quantile) const {
  const double lead = firsts_[candidate].value + corrections_[candidate] - firsts_[other].value -
                      corrections_[other];
  const double far = 10 * (errors_[candidate] + errors_[other]);
  double low = lead - far;
  double high = lead + far;
  for (int halving = 0; halving < 20; ++halving) {
    const double middle = (low + high) / 2;
    (chance_of_lead(candidate, other, middle) > 1 - quantile ? low : high) = middle;
  }
  return (low + high) / 2;
}

}  // namespace partune::search

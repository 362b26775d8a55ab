#include "search/model/knob_effects.h"

#include <Eigen/Dense>
#include <algorithm>
#include <cmath>
#include <functional>

#include "search/model/random_numbers.h"

namespace partune::search {
namespace {

constexpr int kEffectDraws = 400;
constexpr int kDiscardedDraws = 40;

using Draws = Eigen::Array<double, kEffectDraws, 1>;

Draws sum_of(const std::vector<std::vector<double>>& draws, const Changes& changes) {
  Draws sum = Draws::Zero();
  for (std::size_t at = 0; at < changes.size(); ++at) {
    if (changes[at]) sum += Draws::Map(draws[at].data());
  }
  return sum;
}

bool holds_all_of(const Changes& changes, const Changes& wanted) {
  for (std::size_t at = 0; at < wanted.size(); ++at) {
    if (wanted[at] && !changes[at]) return false;
  }
  return true;
}

}  // namespace

ChangeEffects::ChangeEffects(std::span<const ChangePrior> priors,
                             std::span<const ChangeTrial> trials, std::vector<Changes> failures,
                             std::uint64_t seed)
    : failures_(std::move(failures)), effects_(priors.size()), faults_(priors.size()) {
  draw_effects(priors, trials, seed);
  draw_faults(priors, trials, seed + 1);
}

// Gibbs sampling of which changes matter, with their effects integrated out and then drawn.
void ChangeEffects::draw_effects(std::span<const ChangePrior> priors,
                                 std::span<const ChangeTrial> trials, std::uint64_t seed) {
  const Eigen::Index rows = std::ssize(trials);
  const Eigen::Index columns = std::ssize(priors);
  Eigen::MatrixXd has(rows, columns);
  Eigen::MatrixXd noise(rows, rows);
  Eigen::VectorXd speeds(rows);
  for (Eigen::Index row = 0; row < rows; ++row) {
    speeds[row] = trials[row].speed;
    for (Eigen::Index at = 0; at < columns; ++at) has(row, at) = trials[row].changes[at];
    for (Eigen::Index other = 0; other < rows; ++other)
      noise(row, other) = trials[row].group == trials[other].group;
    noise(row, row) += std::pow(trials[row].noise, 2);
  }
  const Eigen::MatrixXd noise_root = noise.llt().matrixL();
  const auto inverse_of = [&](const Eigen::VectorXd& variances) -> Eigen::MatrixXd {
    return (noise + has * variances.asDiagonal() * has.transpose())
        .llt()
        .solve(Eigen::MatrixXd::Identity(rows, rows));
  };

  RandomNumbers random(seed);
  const auto normals = [&](Eigen::Index count) {
    Eigen::VectorXd values(count);
    std::ranges::generate(values, [&] { return random.normal(); });
    return values;
  };
  Eigen::VectorXd means = Eigen::VectorXd::Zero(columns);
  Eigen::VectorXd variances = means;
  Eigen::MatrixXd inverse = inverse_of(variances);
  for (int draw = -kDiscardedDraws; draw < kEffectDraws; ++draw) {
    for (Eigen::Index at = 0; at < columns; ++at) {
      const auto& [chance, mean, spread, risk] = priors[at];
      // How sharply the trials would show this change, and what they show, if it were left out.
      const Eigen::VectorXd weights = inverse * has.col(at);
      const double with_it = weights.dot(has.col(at));
      const double rest = 1 - variances[at] * with_it;
      const double sharpness = with_it / rest;
      const double shown = (weights.dot(speeds - has * means) + means[at] * with_it) / rest;
      const double widening = 1 + spread * spread * sharpness;
      const double evidence =
          (std::pow(spread * shown, 2) + mean * (2 * shown - mean * sharpness)) / widening / 2 -
          std::log(widening) / 2;
      const bool matters = random.uniform() * (1 + (1 / chance - 1) * std::exp(-evidence)) < 1;
      if (matters == (variances[at] > 0)) continue;
      means[at] = matters ? mean : 0;
      variances[at] = matters ? spread * spread : 0;
      inverse = inverse_of(variances);
    }
    if (draw < 0) continue;
    Eigen::VectorXd effects = means + variances.cwiseSqrt().cwiseProduct(normals(columns));
    const Eigen::VectorXd misses = speeds - has * effects - noise_root * normals(rows);
    effects += variances.cwiseProduct(has.transpose() * (inverse * misses));
    for (Eigen::Index at = 0; at < columns; ++at) effects_[at].push_back(effects[at]);
  }
}

void ChangeEffects::draw_faults(std::span<const ChangePrior> priors,
                                std::span<const ChangeTrial> trials, std::uint64_t seed) {
  std::vector<double> risks;
  risks.reserve(priors.size());
  for (std::size_t at = 0; at < priors.size(); ++at) {
    const auto has_it = [&](const ChangeTrial& trial) { return trial.changes[at]; };
    risks.push_back(std::ranges::any_of(trials, has_it) ? 0 : priors[at].risk);
  }
  RandomNumbers random(seed);
  for (int draw = 0; draw < kEffectDraws; ++draw) {
    for (std::size_t at = 0; at < risks.size(); ++at)
      faults_[at].push_back(random.uniform() < risks[at]);
    // A failure that no fault explains gets one, by a race of its suspects.
    for (const Changes& suspects : failures_) {
      std::size_t culprit = 0;
      double earliest = HUGE_VAL;
      for (std::size_t at = 0; at < risks.size(); ++at) {
        if (!suspects[at] || risks[at] == 0) continue;
        const double time = faults_[at].back() > 0 ? 0 : -std::log(random.uniform()) / risks[at];
        if (time < earliest) culprit = at;
        earliest = std::min(earliest, time);
      }
      if (std::isfinite(earliest)) faults_[culprit].back() = 1;
    }
  }
}

ChangeEffects::Prospect ChangeEffects::prospect(const Changes& from, const Changes& to,
                                                double threshold) const {
  if (has_failed(to)) return {};
  const Draws excess = sum_of(effects_, to) - sum_of(effects_, from) - threshold;
  const double works = (sum_of(faults_, to) == 0).cast<double>().mean();
  return {works, works * (excess > 0).cast<double>().mean(), works * excess.max(0).mean(),
          works * (excess - excess.mean()).abs().mean()};
}

double ChangeEffects::chance_of_more(const Changes& from,
                                     std::span<const std::vector<Changes>> alternatives,
                                     double threshold) const {
  const Draws now = sum_of(effects_, from);
  Draws total = Draws::Zero();
  for (const std::vector<Changes>& of_one_knob : alternatives) {
    Draws most = Draws::Zero();
    for (const Changes& to : of_one_knob) {
      if (has_failed(to)) continue;
      const Draws gain = sum_of(effects_, to) - now;
      most = most.max((sum_of(faults_, to) == 0 && gain > threshold / 2).select(gain, 0));
    }
    total += most;
  }
  return (total > threshold).cast<double>().mean();
}

bool ChangeEffects::has_failed(const Changes& changes) const {
  return std::ranges::any_of(failures_, std::bind_front(holds_all_of, std::cref(changes)));
}

}  // namespace partune::search

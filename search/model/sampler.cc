#include "search/model/sampler.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "search/model/random_numbers.h"

namespace partune::search {
namespace {

constexpr std::size_t kMovesPerStage = 4;
constexpr double kLeastSurvivors = 0.6;  // effective share of the draws after each reweighting
constexpr double kRedrawShare = 0.4;     // of the moves
constexpr int kRedrawnAtOnce = 3;
constexpr double kLongestStride = 2.5;
constexpr double kImpossible = -1e9;

struct Particle {
  Unknowns standard;
  double log_likelihood = 0;
};

// Carries a population from the prior to the posterior by raising the likelihood's exponent, its
// heat, from 0 to 1.
class Population {
 public:
  Population(const Prior& prior, const std::function<double(const Unknowns&)>& log_likelihood,
             std::size_t size, std::uint64_t seed)
      : prior_(prior), log_likelihood_(log_likelihood), random_(seed), particles_(size) {
    for (std::size_t i = 0; i < size; ++i) {
      Unknowns& standard = particles_[i].standard;
      // Mirrored pairs make a small population's mean exact.
      for (std::size_t k = 0; k < prior.size(); ++k) {
        standard.push_back(i % 2 == 0 ? random_.normal() : -particles_[i - 1].standard[k]);
      }
      particles_[i].log_likelihood = evaluate(standard);
    }
  }

  // As far as the population can bear, but fast enough to reach 1 within `stages_left`.
  void raise_heat(std::size_t stages_left) {
    if (heat_ >= 1) return;
    const double least = std::pow(std::max(heat_, 1e-3), 1 - 1.0 / stages_left) - heat_;
    double step = 1 - heat_;
    while (step * 0.7 > least && survivors(step) < kLeastSurvivors) step *= 0.7;
    resample(weights(step));
    heat_ = step == 1 - heat_ ? 1 : heat_ + step;
  }

  void move_all() {
    for (Particle& particle : particles_) {
      proposal_ = particle.standard;
      const double log_prior_ratio =
          random_.uniform() < kRedrawShare ? redraw() : follow_difference();
      const double log_likelihood = evaluate(proposal_);
      const double log_ratio = heat_ * (log_likelihood - particle.log_likelihood) + log_prior_ratio;
      if (log_ratio < 0 && random_.uniform() > std::exp(log_ratio)) continue;
      particle.standard.swap(proposal_);
      particle.log_likelihood = log_likelihood;
    }
  }

  std::vector<Unknowns> draws() const {
    std::vector<Unknowns> result(particles_.size());
    for (std::size_t i = 0; i < result.size(); ++i) {
      prior_.transform(particles_[i].standard, result[i]);
    }
    return result;
  }

 private:
  double evaluate(const Unknowns& standard) {
    prior_.transform(standard, transformed_);
    const double value = log_likelihood_(transformed_);
    return std::isfinite(value) ? value : kImpossible;
  }

  std::vector<double> weights(double step) const {
    const double top =
        std::ranges::max_element(particles_, {}, &Particle::log_likelihood)->log_likelihood;
    std::vector<double> result;
    result.reserve(particles_.size());
    for (const Particle& particle : particles_) {
      result.push_back(std::exp(step * (particle.log_likelihood - top)));
    }
    return result;
  }

  double survivors(double step) const {
    const std::vector<double> w = weights(step);
    const double sum = std::accumulate(w.begin(), w.end(), 0.0);
    return sum * sum / std::inner_product(w.begin(), w.end(), w.begin(), 0.0) / w.size();
  }

  void resample(std::vector<double> w) {
    std::partial_sum(w.begin(), w.end(), w.begin());
    const double offset = random_.uniform();
    std::vector<Particle> chosen;
    chosen.reserve(w.size());
    for (std::size_t i = 0; i < w.size(); ++i) {
      const auto at = std::lower_bound(w.begin(), w.end() - 1, (i + offset) / w.size() * w.back());
      chosen.push_back(particles_[at - w.begin()]);
    }
    particles_ = std::move(chosen);
  }

  // Both moves change proposal_ and return the prior's share of the log acceptance ratio. This one
  // frees the unknowns on which the data are silent.
  double redraw() {
    for (int i = 0; i < kRedrawnAtOnce; ++i)
      proposal_[random_.below(proposal_.size())] = random_.normal();
    return 0;
  }

  // Differential evolution: the gap between two members has the posterior's own shape.
  double follow_difference() {
    const Unknowns& from = particles_[random_.below(particles_.size())].standard;
    const Unknowns& to = particles_[random_.below(particles_.size())].standard;
    const double length = kLongestStride * random_.uniform() / std::sqrt(proposal_.size());
    double log_prior_ratio = 0;
    for (std::size_t k = 0; k < proposal_.size(); ++k) {
      const double moved = proposal_[k] + length * (to[k] - from[k]);
      log_prior_ratio += (proposal_[k] * proposal_[k] - moved * moved) / 2;
      proposal_[k] = moved;
    }
    return log_prior_ratio;
  }

  const Prior& prior_;
  const std::function<double(const Unknowns&)>& log_likelihood_;
  RandomNumbers random_;
  std::vector<Particle> particles_;
  double heat_ = 0;
  Unknowns proposal_;
  Unknowns transformed_;
};

}  // namespace

Prior::Prior(std::span<const Unknowns> draws, double correlation) : mean_(draws.front().size()) {
  const auto n = static_cast<Eigen::Index>(size());
  Eigen::MatrixXd centred(n, draws.size());
  for (std::size_t i = 0; i < draws.size(); ++i) {
    centred.col(i) = Eigen::VectorXd::Map(draws[i].data(), n);
  }
  const Eigen::VectorXd mean = centred.rowwise().mean();
  centred.colwise() -= mean;
  const double kept = correlation * correlation;
  Eigen::MatrixXd covariance = centred.lazyProduct(centred.transpose()) * (kept / draws.size());
  covariance.diagonal().array() += 1 - kept;
  factor_.resize(n * n);
  Eigen::VectorXd::Map(mean_.data(), n) = correlation * mean;
  Eigen::MatrixXd::Map(factor_.data(), n, n) = covariance.llt().matrixL();
}

void Prior::transform(const Unknowns& standard, Unknowns& result) const {
  if (factor_.empty()) {
    result = standard;
    return;
  }
  result = mean_;
  const auto n = static_cast<Eigen::Index>(size());
  Eigen::VectorXd::Map(result.data(), n).noalias() +=
      Eigen::MatrixXd::Map(factor_.data(), n, n) * Eigen::VectorXd::Map(standard.data(), n);
}

Effort effort_for(std::size_t observations) {
  constexpr std::size_t kDraws = 128;
  constexpr std::size_t kMoves = 48;
  constexpr std::size_t kFewestDraws = 40;
  constexpr std::size_t kFullEffortUpTo = 24;
  if (observations == 0) return {4 * kDraws, 0};
  return {std::clamp(kDraws * kFullEffortUpTo / observations, kFewestDraws, kDraws), kMoves};
}

std::vector<Unknowns> sample_posterior(const Prior& prior,
                                       const std::function<double(const Unknowns&)>& log_likelihood,
                                       Effort effort, std::uint64_t seed) {
  Population population(prior, log_likelihood, effort.draws, seed);
  const std::size_t stages = effort.moves / kMovesPerStage;
  const std::size_t heating_stages = stages * 3 / 4;
  for (std::size_t stage = 0; stage < stages; ++stage) {
    if (stage < heating_stages) population.raise_heat(heating_stages - stage);
    for (std::size_t move = 0; move < kMovesPerStage; ++move) population.move_all();
  }
  return population.draws();
}

}  // namespace partune::search

// Bayesian inference by sequential Monte Carlo. Unknowns are scaled so that, with nothing learnt,
// each is a standard normal.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace partune::search {

using Unknowns = std::vector<double>;

// A normal distribution over the unknowns.
class Prior {
 public:
  explicit Prior(std::size_t size) : mean_(size) {}

  // What `draws` from a related problem say about this one, if each unknown of the two has the
  // given correlation.
  Prior(std::span<const Unknowns> draws, double correlation);

  std::size_t size() const { return mean_.size(); }

  // Maps standard normals to this distribution.
  void transform(const Unknowns& standard, Unknowns& result) const;

 private:
  std::vector<double> mean_;
  std::vector<double> factor_;  // of the covariance, by columns; empty for the identity
};

struct Effort {
  std::size_t draws;
  std::size_t moves;  // per draw; none leaves the prior as it is
};

// Enough for a good fit of this many observations, in a bounded time.
Effort effort_for(std::size_t observations);

// Equally likely draws from the posterior, in no particular order.
std::vector<Unknowns> sample_posterior(const Prior& prior,
                                       const std::function<double(const Unknowns&)>& log_likelihood,
                                       Effort effort, std::uint64_t seed);

}  // namespace partune::search

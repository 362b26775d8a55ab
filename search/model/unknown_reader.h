// Gives meaning to a vector of standard normals, one after another, so that a prior reads as a list
// of statements about the world.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "search/model/statistics.h"

namespace partune::search {

class UnknownReader {
 public:
  // Past the end of `unknowns` it reads zeros, so an empty span serves to count them.
  explicit UnknownReader(std::span<const double> unknowns) : unknowns_(unknowns) {}

  std::size_t count() const { return count_; }

  double normal() { return count_++ < unknowns_.size() ? unknowns_[count_ - 1] : 0; }

  // Around zero; now and then far beyond `spread`.
  double shift(double spread) { return spread * heavy_tailed(normal()); }

  // Around one, with `spread` in natural logarithms.
  double factor(double spread) { return std::exp(shift(spread)); }

  // Between 0 and 1, with the given median.
  double share(double median, double spread) {
    const double odds = median / (1 - median) * std::exp(spread * normal());
    return odds / (1 + odds);
  }

  // 0 or 1, or seldom something between; `lean` is how many deviations the middle lies towards 1.
  double toggle(double lean) { return std::clamp(0.5 + 1.5 * (lean + normal()), 0.0, 1.0); }

 private:
  std::span<const double> unknowns_;
  std::size_t count_ = 0;
};

}  // namespace partune::search

// Distributions and averages that the fits, the ranking and the scores share.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace partune::search {

// Turns a standard normal into a variable with the same core and heavier tails: 1 in 20 lies
// beyond 2.7, and 1 in 370 beyond 5.7.
inline double heavy_tailed(double normal) { return normal * (1 + 0.1 * normal * normal); }

// Student's t with four degrees of freedom, up to a constant factor.
inline double student_density(double x) {
  const double base = 1 / (1 + x * x / 4);
  return base * base * std::sqrt(base);
}

inline double student_cdf(double x) {
  const double sine = x / std::sqrt(4 + x * x);
  return 0.5 + 0.25 * sine * (3 - sine * sine);
}

// The mean of max(x + t, 0).
inline double student_excess(double x) {
  return x * student_cdf(x) + (4 + x * x) * student_density(x) / 8;
}

// The logarithm of a product of many small factors, for less than a logarithm each.
class LogProduct {
 public:
  void multiply(double factor) {
    product_ *= factor;
    if (product_ > 1e-100 && product_ < 1e100) return;
    logarithm_ += std::log(product_);
    product_ = 1;
  }
  double value() const { return logarithm_ + std::log(product_); }

 private:
  double product_ = 1;
  double logarithm_ = 0;
};

// Student's t at 97.5% over the normal's 1.96, closely enough.
inline double small_sample_factor(double degrees) {
  return 1 + 1.22 / degrees + 2.3 / (degrees * degrees);
}

// From the median absolute deviation of a normal variable to its standard deviation.
inline constexpr double kSigmasPerMad = 1.4826;

// Of at least one value.
inline double median(std::vector<double> values) {
  const auto middle = values.begin() + values.size() / 2;
  std::ranges::nth_element(values, middle);
  if (values.size() % 2 == 1) return *middle;
  return *middle / 2 + *std::max_element(values.begin(), middle) / 2;
}

}  // namespace partune::search

#include "search/model/residual.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>

namespace partune::search {
namespace {

// Standard deviations, in natural logarithms.
constexpr double kUnknownUnit = 10;
constexpr double kSmoothError = 0.07;
constexpr double kOwnError = 0.025;  // of one configuration and one run, shared with no neighbour

}  // namespace

double ResidualProcess::Projection::mean(std::span<const double> surprises) const {
  const auto size = static_cast<Eigen::Index>(weights.size());
  return Eigen::VectorXd::Map(weights.data(), size)
      .dot(Eigen::VectorXd::Map(surprises.data(), size));
}

double ResidualProcess::covariance(std::span<const double> a, std::span<const double> b) const {
  double trend = 0;
  double squared_distance = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const double gap = (a[i] - b[i]) * influences_[i].distance;
    const double slope = influences_[i].is_knob ? 0.04 : influences_[i].time;
    squared_distance += gap * gap;
    trend += a[i] * b[i] * slope * slope;
  }
  // A rational quadratic kernel: errors come at many scales.
  return kUnknownUnit * kUnknownUnit + trend + kSmoothError * kSmoothError / (1 + squared_distance);
}

ResidualProcess::Projection ResidualProcess::project(std::span<const double> features,
                                                     std::size_t most) const {
  Projection result{.weights = std::vector<double>(std::min(points_.size(), most))};
  double variance = covariance(features, features) + kOwnError * kOwnError;
  for (std::size_t i = 0; i < result.weights.size(); ++i) {
    const Projection& row = projections_[i];
    result.weights[i] = (covariance(features, points_[i]) - row.mean(result.weights)) / row.spread;
    variance -= result.weights[i] * result.weights[i];
  }
  result.spread = std::sqrt(std::max(variance, kOwnError * kOwnError));
  return result;
}

void ResidualProcess::add(std::span<const double> features, double noise) {
  Projection row = project(features);
  row.spread = std::hypot(row.spread, noise);
  projections_.push_back(std::move(row));
  points_.push_back(features);
}

}  // namespace partune::search

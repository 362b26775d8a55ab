// A Gaussian process over what the time formula gets wrong: similar configurations err alike. It
// takes its points one at a time; a point's surprise is the part of its residual that the earlier
// points did not foretell, in standard deviations. The first point only fixes the metric's unit.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "search/model/features.h"

namespace partune::search {

class ResidualProcess {
 public:
  // A residual is the weighted sum of the points' surprises, give or take `spread`.
  struct Projection {
    std::vector<double> weights;
    double spread = 0;

    double mean(std::span<const double> surprises) const;
  };

  // `roughness` is the standard deviation of a further error that no two configurations share.
  explicit ResidualProcess(std::span<const Influence> influences, double roughness = 0)
      : influences_(influences), roughness_(roughness) {}

  // `noise` is the measurement's own standard deviation. The profile must outlive the process.
  void add(const Profile& profile, double noise);

  // On the first `most` points.
  Projection project(const Profile& profile, std::size_t most = SIZE_MAX) const;

  // Of a point that was added, on those before it.
  const Projection& projection(std::size_t point) const { return projections_[point]; }

 private:
  double covariance(const Profile& one, const Profile& other) const;

  std::span<const Influence> influences_;
  double roughness_;
  std::vector<const Profile*> points_;
  // The rows of the covariance's Cholesky factor. Eigen's cannot grow by a point.
  std::vector<Projection> projections_;
};

}  // namespace partune::search

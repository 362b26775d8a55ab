// Seeded draws that are the same with every standard library, which <random>'s distributions are
// not.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <random>

namespace partune::search {

class RandomNumbers {
 public:
  explicit RandomNumbers(std::uint64_t seed) : engine_(seed) {}

  // Strictly between 0 and 1.
  double uniform() { return (static_cast<double>(engine_() >> 12) + 0.5) * 0x1p-52; }

  std::size_t below(std::size_t count) { return static_cast<std::size_t>(uniform() * count); }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace partune::search

// What trials of several changes at once say about each. A change usually does nothing, and the
// effects of the others add up in the logarithm of the speed.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace partune::search {

struct ChangePrior {
  double chance = 0;  // that it has an effect
  double mean = 0;    // of that effect
  double spread = 0;
  double risk = 0;  // that it spoils a trial
};

using Changes = std::vector<bool>;  // which of them a trial has

struct ChangeTrial {
  Changes changes;
  double speed = 0;
  double noise = 0;
  std::size_t group = 0;  // only trials of one group compare
};

class ChangeEffects {
 public:
  // Each of `failures` holds the changes that may have spoilt one trial.
  ChangeEffects(std::span<const ChangePrior> priors, std::span<const ChangeTrial> trials,
                std::vector<Changes> failures, std::uint64_t seed);

  struct Prospect {
    double chance_to_work = 0;
    double chance = 0;  // that it works, and gains more than the threshold
    double excess = 0;  // the mean gain beyond the threshold
    double doubt = 0;   // how far the gain may be from its mean, and so how much a trial teaches
  };
  Prospect prospect(const Changes& from, const Changes& to, double threshold) const;

  // The chance that the best of each knob's alternatives would together gain more than the
  // threshold.
  double chance_of_more(const Changes& from, std::span<const std::vector<Changes>> alternatives,
                        double threshold) const;

 private:
  bool has_failed(const Changes& changes) const;
  void draw_effects(std::span<const ChangePrior> priors, std::span<const ChangeTrial> trials,
                    std::uint64_t seed);
  void draw_faults(std::span<const ChangePrior> priors, std::span<const ChangeTrial> trials,
                   std::uint64_t seed);

  std::vector<Changes> failures_;
  // By change, and then by draw.
  std::vector<std::vector<double>> effects_;
  std::vector<std::vector<double>> faults_;  // 1 where it spoils a trial
};

}  // namespace partune::search

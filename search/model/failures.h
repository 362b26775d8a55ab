// The chance that a configuration fails for a reason other than memory. A setting, or a pair of
// settings, may be one that the framework cannot run; a success clears all that it used, and a
// failure casts suspicion on the rest of its own.
#pragma once

#include <span>
#include <vector>

#include "search/space/config.h"

namespace partune::search {

// Hashes of a configuration's settings, sorted.
using Traits = std::vector<std::size_t>;
Traits traits_of(const Config& config);

class FailureModel {
 public:
  FailureModel(std::span<const Traits> successes, std::span<const Traits> failures);

  double chance_of_working(const Traits& traits) const;

 private:
  struct Suspect {
    std::size_t first;
    std::size_t second;  // the same again for a single setting
    double prior = 0;
    double guilt = 0;

    bool is_in(const Traits& traits) const;
  };

  std::vector<Suspect> suspects_;
};

}  // namespace partune::search

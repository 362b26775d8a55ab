// The memory formulas, corrected by readings and by which trials ran out of memory.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "search/model/features.h"
#include "search/model/sampler.h"

namespace partune::search {

struct MemoryEvidence {
  const Profile* profile = nullptr;
  bool fitted = true;
  std::optional<double> reading_mib;
  bool reading_of_first_stage = false;
};

// One way in which the job might use memory.
struct MemoryHypothesis {
  struct Usage {
    double first_stage_mib = 0;
    double peak_mib = 0;
  };
  // A feature's effect on the logarithms of what is stored, and on whether attention matrices are.
  struct Tilt {
    double activations = 0;
    double state = 0;
    double stored_scores = 0;
  };

  Usage usage(const Profile& profile) const;
  double chance_below(double peak_mib, double limit_mib) const;

  // From 0 to 1: so close to the capacity that the allocator may be struggling.
  double pressure(double peak_mib) const;

  MemoryRates rates;
  std::vector<Tilt> tilts;
  double stored_scores = 0;  // cut to between 0 and 1 after the tilts
  double capacity_mib = 0;
  double error = 0;  // of the corrected formulas, as a fraction
};

class MemoryModel {
 public:
  // `typical` is a candidate of middling size; an unknown capacity is sought around it. All three
  // must outlive the model.
  MemoryModel(const Job& job, const Features& features, const Profile& typical);

  std::size_t unknown_count() const;
  std::vector<Unknowns> fit(const Prior& prior, std::span<const MemoryEvidence> evidence,
                            std::uint64_t seed) const;
  std::vector<MemoryHypothesis> hypotheses(std::span<const Unknowns> draws) const;

 private:
  // Returns how many unknowns it read; without any it reads zeros.
  std::size_t interpret(std::span<const double> unknowns, MemoryHypothesis& hypothesis) const;

  const Job& job_;
  const Features& features_;
  const Profile& typical_;
};

}  // namespace partune::search

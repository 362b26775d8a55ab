// Whether the dimensions that a sweep searches make any difference to the script.
#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/command/rules.h"

namespace partune::tuner {

struct AppliedDimensions {
  std::vector<std::string> searched;           // those in which the candidates differ
  std::vector<std::string> through_variables;  // read by the script from PARTUNE_*
  std::vector<std::string> unapplied;          // dp aside, which frameworks derive
  // What the script is told of a step, where the micro batch varies and reaches it.
  enum class Batch { kKept, kUnknown, kFixedAccumulation };
  Batch batch = Batch::kKept;
  std::set<std::string> dropped;  // the user's settings that some candidates go without, and why
  std::string checkpoints;        // the warning about a folder that may hold one
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

// Throws InputError if no searched dimension reaches the script.
AppliedDimensions check_applied(const Spec& spec, const BoundRules& rules,
                                std::span<const search::Config> candidates);

// "PARTUNE_MP_DEGREE" for mp_degree.
std::string variable_for(std::string_view name);

}  // namespace partune::tuner

// What a report says of the training itself: how a candidate changes it, and what was rehearsed.
#pragma once

#include <string>
#include <vector>

#include "tuner/report/report.h"

namespace partune::tuner {

// "a step has 64 samples, not 16"
std::vector<std::string> describe_differences(const Report& report,
                                              const search::Standing& standing);

// A candidate that is faster than the winner, and lost only because it changes the training.
struct Offer {
  const search::Standing* standing = nullptr;
  std::string label;
  search::Margin gain;  // over the baseline
  std::vector<std::string> changes;
  std::string allowed_by;    // for --allow
  std::string user_command;  // empty if none is on record
};
std::vector<Offer> offers(const Report& report);  // the fastest of each kind of change
std::string describe(const Offer& offer);

std::string why_rehearsal_failed(const search::Standing& standing);

// Both are empty if the winner is the user's own command, or there is none to compare it with.
std::vector<std::string> rehearsed_phases(const Report& report);
std::vector<std::string> unrehearsed_phases(const Report& report);

std::vector<std::string> caveats_of_training(const Report& report);

// Both are empty without the probe.
std::string describe_unrehearsed(const Report& report);
std::string describe_diagnosis(const Report& report);  // where the user's own step spends its time
std::string describe_probe(const Report& report);

}  // namespace partune::tuner

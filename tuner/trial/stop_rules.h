// When a running trial has shown all that it will.
#pragma once

#include <optional>

#include "tuner/trial/observer.h"
#include "tuner/trial/trial_state.h"

namespace partune::tuner {

std::optional<StopReason> reason_to_stop(const TrialState& trial, const TrialPolicy& policy,
                                         double elapsed_s);

}  // namespace partune::tuner

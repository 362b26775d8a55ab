// The verdict on a trial that has ended.
#pragma once

#include "launcher/process/device_monitor.h"
#include "tuner/trial/trial_state.h"
#include "tuner/trial/verdict.h"

namespace partune::tuner {

// Fills in all but the names of other metrics.
Verdict judge(const TrialState& trial, const TrialPolicy& policy, double elapsed_s,
              const launcher::DeviceUsage& devices);

}  // namespace partune::tuner

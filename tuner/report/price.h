// What a sweep costs, and when it has paid for itself.
#pragma once

#include <string>

#include "tuner/report/report.h"

namespace partune::tuner {

// "0.29 GPU-hours", and what they come to if the user has given a price.
std::string describe_cost(double gpu_hours, const storage::Run& run);

// Empty unless the winner saves time.
std::string describe_payback(const Report& report);

}  // namespace partune::tuner

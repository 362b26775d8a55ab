// What else happened on the devices while the trials ran.
#pragma once

#include <string>
#include <vector>

#include "storage/records.h"

namespace partune::tuner {

// A line for other people's load and one for throttling, if trials that count met them.
std::vector<std::string> device_caveats(const std::vector<storage::Trial>& trials);

}  // namespace partune::tuner

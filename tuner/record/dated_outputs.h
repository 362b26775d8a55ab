// Output folders and run names that a command gives the date and time of its start.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "storage/records.h"

namespace partune::tuner {

// Whether a flag, key or variable says where a run's results go, or what the run is called.
bool names_output(const std::string& name, std::span<const std::string> output_options);

// Where an output has the time at which the sweep began, it gets a reference to a shell variable
// instead. Returns the start of a line that sets that variable by the clock, or nothing.
std::string unfreeze_dates(const storage::Run& run, std::vector<std::string>& args,
                           storage::Facts& variables);

}  // namespace partune::tuner

// Where and with what a recorded trial runs now, and how that differs from then.
#pragma once

#include <string>
#include <vector>

#include "launcher/options.h"
#include "storage/records.h"

namespace partune::tuner {

// The recorded variables laid over the current ones, or under them with keep_current. A current
// *_VISIBLE_DEVICES always stays: it says which devices are ours today.
launcher::Environment restored_environment(const storage::Run& run, launcher::Environment current,
                                           bool keep_current);

bool selects_devices(std::string_view variable);

// The launcher's flags for the recorded shape, followed by those given now, which override them.
// The recorded devices are named only if `environment` makes them visible.
std::vector<std::string> launcher_words(const storage::Run& run, const storage::Facts& given_flags,
                                        const launcher::Environment& environment);

// The script, after -m if it is a module.
std::vector<std::string> script_words(const storage::Run& run);

// Throws InputError unless the options describe as many nodes and workers as the sweep had.
void check_shape(const storage::Run& run, const launcher::LaunchOptions& options);

// One line for each thing that is not as it was: "script checksum: 1f... -> 9a...".
std::vector<std::string> find_drift(const storage::Run& run, const storage::Launch& launch,
                                    const launcher::LaunchOptions& options);

}  // namespace partune::tuner

// What a sweep records of its surroundings so that a trial can be run again, and drift be seen.
#pragma once

#include <string>

#include "launcher/launch.h"
#include "storage/records.h"

namespace partune::tuner {

// For storage::Run::launcher.
storage::Facts launcher_facts(const launcher::LaunchOptions& options,
                              const launcher::JobShape& shape);

// The program that starts the script, and for Python its version and those of the training
// frameworks installed with it. All is read from files: nothing is run.
storage::Facts interpreter_versions(const std::string& program,
                                    const launcher::Environment& environment);

}  // namespace partune::tuner

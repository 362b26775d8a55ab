// What is installed with the program that runs a script.
#pragma once

#include <string>

#include "launcher/environment.h"
#include "storage/records.h"

namespace partune::tuner {

// The program that starts the script, and for Python its version and those of the training
// frameworks installed with it. All is read from files: nothing is run.
storage::Facts interpreter_versions(const std::string& program,
                                    const launcher::Environment& environment);

bool is_installed_package(const std::string& python, const launcher::Environment& environment,
                          const std::string& name);

}  // namespace partune::tuner

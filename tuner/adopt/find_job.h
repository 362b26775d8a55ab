// From whatever the user typed to the call that starts the training.
#pragma once

#include <functional>

#include "launcher/options.h"
#include "tuner/adopt/job_command.h"
#include "tuner/command/confinement.h"

namespace partune::tuner {

// A shell script, a wrapper or a tool that starts a launcher is run up to that point, and ended
// there; its folder becomes the working directory. It is confined to a view in the folder `views`,
// which the confinement then holds. `named_job` says which of several scripts is meant, unless it
// is empty. Throws InputError or launcher::UsageError.
JobCommand find_job(const launcher::Call& typed, const std::string& named_job,
                    Confinement& confinement, const std::filesystem::path& views);

// Runs the whole script for real, and lets `adjust` change the script arguments and the variables
// of its job as that starts. Needs tracing. Returns the script's exit code. Throws
// std::runtime_error.
int run_script(const launcher::Call& typed, const std::string& named_job,
               const launcher::LaunchOptions& options,
               const std::function<void(Words& args, launcher::Environment& variables)>& adjust);

}  // namespace partune::tuner

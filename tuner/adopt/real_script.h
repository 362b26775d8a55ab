// Runs the user's whole script for real, with a candidate's settings in its job.
#pragma once

#include "launcher/options.h"
#include "tuner/adopt/job_spotter.h"
#include "tuner/command/todays_job.h"

namespace partune::tuner {

struct TunedScript {
  launcher::Call typed;
  JobHints hints;
  Words own_args;  // that it gave its job for the sweep
  storage::Launch tuned;
};

// The settings go in each time that the script starts that job. Of the options, it takes the grace
// and the folder for logs and copies. Needs tracing. Returns the script's exit code. Throws
// std::runtime_error.
int run_tuned_script(const TunedScript& script, const launcher::LaunchOptions& options);

}  // namespace partune::tuner

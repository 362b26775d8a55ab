// From whatever the user typed to the call that starts the training.
#pragma once

#include "tuner/adopt/job_spotter.h"
#include "tuner/command/confinement.h"

namespace partune::tuner {

// A shell script, a wrapper or a tool that starts a launcher is run up to that point, and ended
// there; its folder becomes the working directory. It is confined to a view in the folder `views`,
// which the confinement then holds. Throws InputError or launcher::UsageError.
JobCommand find_job(const launcher::Call& typed, const JobHints& hints, Confinement& confinement,
                    const std::filesystem::path& views);

}  // namespace partune::tuner

// A script works some settings out anew in every run, such as a dated folder that its later lines
// read. This carries a candidate's settings over to the job as the script starts it today.
#pragma once

#include <filesystem>
#include <optional>

#include "storage/records.h"
#include "tuner/command/script_args.h"

namespace partune::tuner {

// The user's own job, as the script started it for the sweep.
struct OwnJob {
  Words script_args;
  storage::Facts argument_files;  // their content, by the path from the job's folder
};

// `tuned` is `own` with the candidate's settings. Nothing if today's job has other flags, or
// another value where the candidate has its own. A file that changes gets a new copy in `folder`.
std::optional<storage::Launch> carry_over(storage::Launch tuned, const OwnJob& own,
                                          const Words& todays_args,
                                          const std::filesystem::path& folder);

}  // namespace partune::tuner

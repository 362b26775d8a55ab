// A script works some settings out anew in every run, such as a dated folder that its later lines
// read. This makes a candidate's edits in the job as the script starts it today.
#pragma once

#include <filesystem>
#include <optional>

#include "tuner/invocation/invocation.h"

namespace partune::tuner {

// `tuned` is the job of `own_args` with the candidate's edits. Nothing if today's job has other
// flags, or another value where the candidate has its own. Copies of files get a place in `folder`.
std::optional<storage::Launch> carry_over(const storage::Launch& tuned, const Words& own_args,
                                          const Invocation& today,
                                          const std::filesystem::path& folder);

}  // namespace partune::tuner

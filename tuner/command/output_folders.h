// Gives a run output folders of its own.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tuner/command/site.h"
#include "tuner/invocation/draft.h"
#include "tuner/spec/run_cmd.h"

namespace partune::tuner {

// Edits every value of run_cmd's output_dir_options. Returns the folder of the first of those
// options that the command has.
std::optional<std::string> redirect_outputs(const RunCmd& run_cmd, const Site& site, Draft& draft);

// Those that a trial's launch has for itself.
std::vector<std::string> output_folders_of(const storage::Launch& launch);

}  // namespace partune::tuner

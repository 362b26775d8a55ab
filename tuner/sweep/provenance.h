// The circumstances of a sweep: what resuming must find unchanged, and what reproducing wants to
// know.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/options.h"
#include "storage/records.h"

namespace partune::tuner {

// The variables that bear on speed or memory, without any that may hold a secret.
storage::Facts relevant_environment(const launcher::Environment& environment);

// How the name of a defining fact about an argument file begins.
inline constexpr std::string_view kArgumentFileFact = "argument file ";

// The scripts and settings files among the arguments, of the kinds that we cannot edit.
std::vector<std::string> other_argument_files(const std::vector<std::string>& script_args);

// Of a script, or of a module below the working directory; nothing if there is no such file.
std::optional<std::string> script_checksum(const std::string& script);

// The commit checked out in the repository around the script, read without running git.
std::optional<std::string> git_commit_of(const std::string& script);

// One line for each fact that differs: "model_cfg.num_layers: 32 -> 40".
std::vector<std::string> describe_changes(const storage::Facts& before,
                                          const storage::Facts& after);

}  // namespace partune::tuner

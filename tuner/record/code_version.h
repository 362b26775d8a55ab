// Which version of the training code a trial measured. Everything is read from files; no program
// runs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/environment.h"
#include "storage/records.h"
#include "tuner/invocation/invocation.h"

namespace partune::tuner {

// The note of a run that reuses trials of other code.
inline constexpr const char* kCodeNote = "code_changed";

// Of a script, or of a module below the working directory; nothing if there is no such file.
std::optional<std::string> script_checksum(const std::string& script);

// The commit checked out in the repository around the script.
std::optional<std::string> git_commit_of(const std::string& script);

// For storage::Run::code: the script, and the files that it imports or calls, directly or not, from
// its own folder, the working directory or PYTHONPATH.
storage::Facts code_checksums(const Invocation& command);

// Whether its Python has PyTorch or Paddle, and its code imports any installed package at all. The
// first trial tells for sure.
bool probe_may_see(const Invocation& command);

// The paths that both have, with other checksums.
std::vector<std::string> changed_code_files(const storage::Facts& before,
                                            const storage::Facts& after);

// Warns, and leaves a note in `run`, if a trial that counts ran with other files, another commit
// or other versions of the frameworks.
void note_changed_code(const std::vector<storage::Run>& earlier_runs,
                       const std::vector<storage::Trial>& trials, storage::Run& run);

}  // namespace partune::tuner

// What makes a job another one although its words are the same: its folder, its variables, and the
// files that its trials were seen to read.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "storage/records.h"
#include "tuner/record/withheld.h"

namespace partune::tuner {

// Notes in the run what the typed command had to go on, with the files that its script read.
void record_sources_of_script(const JobOrigin& origin,
                              std::span<const std::filesystem::path> files_read, storage::Run& run);

// A stamp of each of these files, and of each that a run has one of.
storage::InputStamps stamps_of_inputs(std::span<const std::filesystem::path> files);
storage::InputStamps stamps_today(const storage::Run& earlier);

// A line for each, of which those that the script generates count only if asked for.
std::vector<std::string> changed_input_files(const storage::Run& earlier,
                                             const storage::InputStamps& today,
                                             bool counts_generated);

std::string without_dates(std::string text);

// Without the ports, output folders and dated files that a script may work out anew in each run.
storage::Facts without_passing_values(storage::Facts defining);

// Lines such as "MODEL: small -> big". Those of files come second.
struct InputChanges {
  std::vector<std::string> of_command;
  std::vector<std::string> of_files;
};
InputChanges changes_of_inputs(const storage::Run& earlier, const storage::Run& run,
                               const Withheld& withheld);

}  // namespace partune::tuner

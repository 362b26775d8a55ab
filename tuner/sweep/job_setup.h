// How a sweep's candidates become launches on this machine.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "launcher/launch.h"
#include "storage/records.h"
#include "tuner/trial/command.h"

namespace partune::tuner {

struct JobSetup {
  const Spec& spec;
  const launcher::LaunchOptions& options;
  const launcher::JobShape& shape;
  const CommandBuilder& commands;
  std::filesystem::path folder;  // the sweep's; absolute

  std::vector<std::string> program() const;  // the words before the script's arguments

  // Upstream's name for the trial, with a suffix if another sweep has used its log or output folder.
  std::string fresh_trial_name(std::int64_t trial_id, const search::Config& config) const;

  // One for each node that runs here. A final launch keeps its copies in the trial's folder too, so
  // that its command stays valid whichever trial wins later.
  std::vector<storage::Launch> launches(const search::Config& config, const std::string& trial_name,
                                        RunSite::Stage stage) const;

  // The user's options, with the log directory and job id of one run.
  launcher::LaunchOptions options_for(const std::filesystem::path& log_dir,
                                      const std::string& job_id) const;
};

}  // namespace partune::tuner

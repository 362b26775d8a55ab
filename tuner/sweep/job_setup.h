// How a sweep's candidates become launches on this machine.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "storage/records.h"
#include "tuner/sweep/allocation.h"
#include "tuner/sweep/running_trial.h"
#include "tuner/trial/command.h"

namespace partune::tuner {

struct JobSetup {
  const Spec& spec;
  const Allocation& allocation;
  const CommandBuilder& commands;
  std::filesystem::path folder;  // the sweep's; absolute

  std::vector<std::string> program() const;  // the words before the script's arguments
  std::filesystem::path best_cfg_dir() const;
  std::string step_time_label() const;  // to be read beside the metric; empty if none

  // A trial's folder has upstream's name, and from the second count on that count as a suffix.
  RunSite site(std::int64_t trial_id, const search::Config& config, int node = 0,
               int name_count = 1) const;

  // Creates the first such folder, or the subfolder in it, that no other sweep has used for logs
  // or output.
  struct FreshSite {
    RunSite site;
    int name_count = 1;
  };
  FreshSite fresh_site(std::int64_t trial_id, const search::Config& config, int node,
                       int first_name_count = 1, const std::string& subfolder = "") const;

  // For the site's node, or for each simulated one.
  std::vector<storage::Launch> launches(const search::Config& config, RunSite site) const;

  // As the real job. Its copies lie in the trial's folder, so that its command stays valid
  // whichever trial wins later.
  std::vector<storage::Launch> final_launches(const search::Config& config,
                                              const std::string& trial_name) const;

  // What a trial uses of a slot: all of it, unless it is a replica of dp_estimation.
  Slot part_of(Slot slot, const search::Config& config) const;
  launcher::Cluster part_of(launcher::Cluster cluster,
                            const launcher::LaunchOptions& options) const;
  launcher::LaunchOptions options_for(int share, const search::Config& config) const;
  std::vector<std::string> device_labels(int share, const search::Config& config) const;

  launcher::LaunchOptions trial_options(int share, const search::Config& config,
                                        const RunSite& site, std::int64_t trial_id) const;
  launcher::LaunchOptions final_options(int share, const std::filesystem::path& log_dir) const;

  std::unique_ptr<RunningTrial> run(std::vector<launcher::Worker> workers,
                                    const launcher::LaunchOptions& options, int share,
                                    const search::Config& config, TrialPolicy policy) const;
};

}  // namespace partune::tuner

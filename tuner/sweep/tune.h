// A sweep from its command line to the launch of its winner.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "launcher/options.h"

namespace partune::tuner {

struct TuneRequest {
  std::filesystem::path tuner_file;
  std::filesystem::path sweep_dir;  // empty: the tuner file's folder
  std::string algorithm;            // empty: the tuner file's
  std::vector<std::string> warm_starts;
  std::vector<std::string> retries;  // trial ids and outcomes
  bool fresh = false;
  bool allow_changes = false;
  bool keep_going = false;
  int parallel_trials = 1;
  double node_wait_s = 60;
  // kTunerOnly launches no winner; kRunOnly launches the one on record without searching.
  launcher::TunerRunMode mode = launcher::TunerRunMode::kTunerAndRun;
};

// On every node of the job. Returns the exit code. Bad input throws before any trial starts.
int tune(const TuneRequest& request, const launcher::LaunchOptions& options);

}  // namespace partune::tuner

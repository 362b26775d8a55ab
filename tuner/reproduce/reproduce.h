// Runs a recorded trial again, or writes out what it takes to.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "storage/records.h"
#include "tuner/command/confinement.h"

namespace partune::tuner {

struct ReproduceRequest {
  enum class Action { kRun, kVerify, kPrint, kExport };
  Action action = Action::kRun;
  std::filesystem::path database;
  std::optional<std::int64_t> trial_id;  // the winner's by default
  std::string expected_fingerprint;      // of its configuration; empty: any
  std::string output_dir;                // empty: the recorded one
  std::string working_dir;               // the same
  std::string export_dir;
  bool overwrite = false;
  bool keep_environment = false;
  bool dry_run = false;
  double tolerance = 0.05;
  Confinement confinement;        // of a trial, and of the script's early lines
  storage::Facts launcher_flags;  // by name, without dashes
};

// Returns the exit code. Bad input throws before anything runs.
int reproduce(const ReproduceRequest& request);

}  // namespace partune::tuner

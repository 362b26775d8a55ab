// Where a sweep keeps its files.
#pragma once

#include <filesystem>
#include <string>

#include "tuner/text/own_folders.h"

namespace partune::tuner {

struct SweepFiles {
  std::filesystem::path folder;  // absolute
  std::string stem;

  std::filesystem::path database() const { return folder / (stem + ".db"); }
  std::filesystem::path history_csv() const { return folder / (stem + "_history.csv"); }
  std::filesystem::path enhanced_csv() const { return folder / (stem + "_history_enhanced.csv"); }
  std::filesystem::path tuner_log() const { return folder / (stem + "_auto_tuner.log"); }
  std::filesystem::path best_json() const { return folder / (stem + "_best.json"); }
  std::filesystem::path history_marks() const { return folder / ("." + stem + "_partune_rows"); }
  std::filesystem::path job_marker() const { return folder / ("." + stem + "_partune_job"); }
  std::filesystem::path ending_note() const { return folder / ("." + stem + "_partune_ended"); }
  std::filesystem::path backups() const { return folder / ("." + stem + "_partune_backups"); }
  std::filesystem::path views() const { return folder / ("." + stem + kViewsSuffix); }
};

// As in Paddle, the stem is the tuner file's name up to its first dot. If that is taken by the
// sweep of another tuner file, as qwen2.5-7b.json takes it from qwen2.5-72b.json, it is the name
// without its extension.
SweepFiles files_for(const std::filesystem::path& tuner_file, const std::filesystem::path& folder);

// Gives the database and the files made from it a dated stem, and returns where they went. Trial
// folders stay, since the archived database points to them.
SweepFiles archive(const SweepFiles& files);

}  // namespace partune::tuner

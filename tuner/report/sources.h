// Sweeps from whatever holds them: a database, a JSON report, a history file or a batch's folder.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tuner/report/report.h"

namespace partune::tuner {

struct NamedReport {
  std::string name;  // the path as given, or the subfolder of a batch
  Report report;
};

// The databases in the folder and its subfolders, in natural order, but for archived ones.
std::vector<std::filesystem::path> databases_in(const std::filesystem::path& folder);

// In the order given. Throws InputError or storage::OpenError.
std::vector<NamedReport> load_reports(const std::vector<std::string>& paths);

}  // namespace partune::tuner

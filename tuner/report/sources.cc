#include "tuner/report/sources.h"

#include <algorithm>
#include <cstring>

#include "tuner/record/history_file.h"
#include "tuner/record/import.h"
#include "tuner/report/output.h"
#include "tuner/text/display.h"
#include "tuner/text/encoding.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostTextMib = 256;

std::vector<fs::path> databases_directly_in(const fs::path& folder) {
  std::vector<fs::path> found;
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
    if (entry.path().extension() == ".db" && entry.is_regular_file()) found.push_back(entry.path());
  }
  return found;
}

void add_folder(const fs::path& folder, std::vector<NamedReport>& reports) {
  const std::vector<fs::path> databases = databases_in(folder);
  if (databases.empty()) {
    throw InputError(folder.string() + " holds no sweep's database, nor do its subfolders");
  }
  const std::ptrdiff_t first = std::ssize(reports);
  for (const fs::path& database : databases) {
    bool is_empty = false;
    storage::Reader::consult(
        database, [&](const storage::Reader& reader) { is_empty = reader.runs().empty(); });
    if (is_empty) {
      warn(database.string() + " holds no sweep yet, and is left out");
      continue;
    }
    const fs::path parent = database.parent_path();
    const bool has_own_folder = !fs::equivalent(parent, folder) &&
                                std::ranges::count(databases, parent, &fs::path::parent_path) == 1;
    reports.push_back(
        {(has_own_folder ? parent : database).lexically_relative(folder), read_report(database)});
  }
  // The first may become the baseline of a comparison.
  std::stable_partition(reports.begin() + first, reports.end(),
                        [](const NamedReport& each) { return each.report.winner() != nullptr; });
}

// A history file does not say which way is better, but another sweep of its metric does.
Report from_history(const fs::path& path, const std::vector<NamedReport>& others) {
  const HistoryFile file(path);
  ImportHints hints;
  for (const NamedReport& other : others) {
    const storage::Run& run = other.report.run;
    if (run.metric_name.empty() || !file.table().find_column(run.metric_name)) continue;
    hints = {.metric_name = run.metric_name, .direction = run.goal.direction};
    break;
  }
  ImportedSweep sweep = import_history(path, hints);
  Report report{path, std::move(sweep.run), std::move(sweep.trials)};
  report.state = report.run.ending;
  analyse(report);
  return report;
}

}  // namespace

std::vector<fs::path> databases_in(const fs::path& folder) {
  std::vector<fs::path> found = databases_directly_in(folder);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.is_directory())
      std::ranges::move(databases_directly_in(entry), std::back_inserter(found));
  }
  std::erase_if(found, [&](const fs::path& path) {
    return path.lexically_relative(folder).string().find(".archived-") != std::string::npos;
  });
  std::ranges::sort(found, [](const fs::path& a, const fs::path& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
  return found;
}

std::vector<NamedReport> load_reports(const std::vector<std::string>& paths) {
  std::vector<NamedReport> reports;
  std::vector<std::size_t> histories;
  for (const std::string& path : paths) {
    if (fs::is_directory(path)) {
      add_folder(path, reports);
    } else if (path.ends_with(".db") || is_sqlite_file(path)) {
      reports.push_back({path, read_report(path)});
    } else if (path.ends_with(".json") ||
               trim(read_text_file(path, kMostTextMib)).starts_with('{')) {
      reports.push_back({path, read_json_report(path)});
    } else {
      histories.push_back(reports.size());
      reports.push_back({path});
    }
  }
  for (const std::size_t index : histories)
    reports[index].report = from_history(reports[index].name, reports);
  // Two batches have the same subfolders.
  for (NamedReport& each : reports) {
    const std::string name = each.name;
    if (std::ranges::count(reports, name, &NamedReport::name) == 1) continue;
    for (NamedReport& twin : reports) {
      if (twin.name == name) twin.name = twin.report.database;
    }
  }
  return reports;
}

}  // namespace partune::tuner

// Where a report goes, and in which format.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace partune::tuner {

inline const std::vector<std::string> kReportFormats{"text", "json", "csv", "md", "html"};

struct Output {
  std::string format;  // empty: by the file's extension, or else text
  std::string file;    // empty: stdout

  std::string chosen_format() const;

  // Throws InputError rather than overwrite a database or one of the inputs.
  void write(const std::string& content, std::span<const std::filesystem::path> inputs) const;
};

bool is_sqlite_file(const std::filesystem::path& path);

}  // namespace partune::tuner

#include "tuner/report/output.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>

#include "tuner/text/errors.h"
#include "tuner/text/files.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {

namespace fs = std::filesystem;

namespace {

bool file_starts_with(const fs::path& path, std::string_view text) {
  std::error_code missing;
  if (!fs::is_regular_file(path, missing)) return false;
  std::string start(text.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == text;
}

bool is_history_file(const fs::path& path) { return file_starts_with(path, "job_id,"); }

}  // namespace

bool is_sqlite_file(const fs::path& path) { return file_starts_with(path, "SQLite format 3"); }

std::string Output::chosen_format() const {
  if (!format.empty()) return format;
  const std::string extension = to_lower(fs::path(file).extension().string());
  const auto named = std::ranges::find_if(
      kReportFormats, [&](const std::string& each) { return "." + each == extension; });
  return named == kReportFormats.end() ? "text" : *named;
}

void Output::write(const std::string& content, std::span<const fs::path> inputs) const {
  if (file.empty() || file == "-") {
    if (std::fwrite(content.data(), 1, content.size(), stdout) != content.size() ||
        std::fflush(stdout) != 0) {
      throw std::runtime_error(fmt::format("cannot write to stdout: {}", std::strerror(errno)));
    }
    return;
  }
  std::error_code missing;
  const auto is_the_file = [&](const fs::path& input) {
    return fs::equivalent(input, file, missing);
  };
  if (is_sqlite_file(file) || is_history_file(file) || std::ranges::any_of(inputs, is_the_file)) {
    throw InputError(
        fmt::format("-o {}: that would overwrite a sweep's record; name another file", file));
  }
  if (fs::is_directory(file, missing))
    throw InputError(fmt::format("-o {}: that is a folder; name a file", file));
  write_file_atomically(file, content);
}

}  // namespace partune::tuner

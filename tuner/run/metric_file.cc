#include "tuner/run/metric_file.h"

#include <glob.h>

#include <fstream>

#include "tuner/command/command.h"
#include "tuner/record/provenance.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

std::string bytes_before(const fs::path& path, std::uint64_t end) {
  constexpr std::uint64_t kComparedBytes = 4096;
  std::string bytes(std::min(end, kComparedBytes), '\0');
  std::ifstream(path, std::ios::binary)
      .seekg(end - bytes.size())
      .read(bytes.data(), std::ssize(bytes));
  return bytes;
}

std::string as_pattern(std::string_view path) {
  std::string literal;
  for (const char letter : path) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) literal += '\\';
    literal += letter;
  }
  return literal;
}

void fill_in(std::string& pattern, std::string_view placeholder, std::string_view folder) {
  const std::size_t at = pattern.find(placeholder);
  if (at != std::string::npos) pattern.replace(at, placeholder.size(), as_pattern(folder));
}

}  // namespace

MetricFile::MetricFile(const NodeJob& job, const launcher::FileView* view) {
  std::string pattern = job.metric.file;
  const storage::Launch& launch = job.launches.front();
  const fs::path own = Site{.folder = job.site_folder, .node = launch.node}.private_folder();
  fill_in(pattern, "{trial_dir}", own.native());
  fill_in(pattern, "{output_dir}", launcher::lookup(launch.env, kOutputVariable).value_or(own));
  std::error_code unreadable;
  if (view != nullptr) {
    const fs::path whole = fs::weakly_canonical(
        as_pattern(fs::current_path().native()) / fs::path(pattern), unreadable);
    for (const fs::path& store : view->store_folders())
      patterns_.push_back(as_pattern(store.native()) + whole.native());
  }
  patterns_.push_back(pattern);
  for (const fs::path& path : matches()) {
    const std::uint64_t size_bytes = fs::file_size(path, unreadable);
    if (!unreadable)
      earlier_[path] = {fs::last_write_time(path, unreadable), size_bytes,
                        bytes_before(path, size_bytes)};
  }
}

std::vector<fs::path> MetricFile::matches() const {
  std::vector<fs::path> paths;
  for (const std::string& pattern : patterns_) {
    glob_t found{};
    glob(pattern.c_str(), 0, nullptr, &found);
    paths.insert(paths.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
  }
  return paths;
}

void MetricFile::read(const std::function<void(std::string_view)>& consume) {
  for (const fs::path& path : tail_ ? std::vector<fs::path>{} : matches()) {
    std::error_code gone;
    const auto earlier = earlier_.find(path);
    if (earlier == earlier_.end()) {
      tail_.emplace(path);
    } else if (const auto& [written, size_bytes, last_bytes] = earlier->second;
               fs::last_write_time(path, gone) != written ||
               fs::file_size(path, gone) != size_bytes) {
      const bool was_appended_to =
          fs::file_size(path, gone) > size_bytes && bytes_before(path, size_bytes) == last_bytes;
      tail_.emplace(path, was_appended_to ? size_bytes : 0);
    }
    if (tail_) break;
  }
  if (tail_) tail_->read(consume);
}

}  // namespace partune::tuner

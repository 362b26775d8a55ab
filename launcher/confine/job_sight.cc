#include "launcher/confine/job_sight.h"

#include <atomic>

#include "launcher/confine/file_view.h"

namespace partune::launcher {
namespace {

std::atomic<const FileView*> view_in_sight = nullptr;

std::filesystem::file_status status_for_job(const std::filesystem::path& path) {
  std::error_code absent;
  return std::filesystem::status(as_job_sees(path), absent);
}

}  // namespace

JobSight::JobSight(const FileView& view) { view_in_sight = &view; }
JobSight::~JobSight() { view_in_sight = nullptr; }

// What the script has removed stays in sight, since the sweep's own files may lie there.
std::filesystem::path as_job_sees(const std::filesystem::path& path) {
  const FileView* view = view_in_sight;
  return view != nullptr ? view->real_path(path).value_or(path) : path;
}

bool job_sees(const std::filesystem::path& path) { return exists(status_for_job(path)); }
bool job_sees_file(const std::filesystem::path& path) {
  return is_regular_file(status_for_job(path));
}
bool job_sees_folder(const std::filesystem::path& path) {
  return is_directory(status_for_job(path));
}

}  // namespace partune::launcher

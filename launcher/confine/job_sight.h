// A script may write the very files that its job reads, such as a config. They lie in its private
// view, so whoever reads a job's files asks here where they are.
#pragma once

#include <filesystem>

namespace partune::launcher {

class FileView;

// Like the working folder, this is the whole process's. There is at most one at a time.
class JobSight {
 public:
  explicit JobSight(const FileView& view);
  JobSight(const JobSight&) = delete;
  ~JobSight();
};

// The path itself, unless the view has something of its own there.
std::filesystem::path as_job_sees(const std::filesystem::path& path);
bool job_sees(const std::filesystem::path& path);
bool job_sees_file(const std::filesystem::path& path);
bool job_sees_folder(const std::filesystem::path& path);

}  // namespace partune::launcher

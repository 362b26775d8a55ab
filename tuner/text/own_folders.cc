#include "tuner/text/own_folders.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <tuple>

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

bool holds_only_views(const fs::path& folder) {
  std::error_code unreadable;
  fs::directory_iterator entry(folder, unreadable);
  return entry != end(entry) && entry->path().native().ends_with(kViewsSuffix) &&
         entry.increment(unreadable) == end(entry);
}

bool make_folder_with_mode(const fs::path& spelt, mode_t mode, std::error_code& error) {
  const fs::path folder = (fs::absolute(spelt) / "").parent_path();
  fs::create_directories(folder.parent_path(), error);
  if (error) return false;
  if (mkdir(folder.c_str(), mode) != 0) {
    if (errno != EEXIST) error.assign(errno, std::generic_category());
    if (error || !holds_only_views(folder)) return false;
  }
  std::ofstream(folder / ".gitignore") << "*\n";
  // A pod that runs as root must not lock out whoever owns the folder around it.
  struct stat parent{};
  if (geteuid() == 0 && stat(folder.parent_path().c_str(), &parent) == 0)
    std::ignore = lchown(folder.c_str(), parent.st_uid, parent.st_gid);
  return true;
}

}  // namespace

bool make_ignored_folder(const fs::path& folder) {
  std::error_code reported_later;
  return make_folder_with_mode(folder, 0777, reported_later);
}

bool make_private_folder(const fs::path& folder) {
  std::error_code error;
  const bool is_new = make_folder_with_mode(folder, 0700, error);
  if (error) throw fs::filesystem_error("cannot create directory", folder, error);
  return is_new;
}

}  // namespace partune::tuner

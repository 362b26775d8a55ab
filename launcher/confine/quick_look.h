// Tells in a call or two whether the kernel's answer about an original holds in the view, as nearly
// all do. Where it says no, a PathWalk decides. Like that, it neither allocates nor throws.
#pragma once

#include <fcntl.h>

#include <cerrno>

#include "launcher/confine/direct_call.h"
#include "launcher/confine/layout.h"

namespace partune::launcher {

inline bool presence_stands(const Layout& layout, std::string_view path, const struct stat& found) {
  return !layout.doubts.has(found.st_dev, found.st_ino) && !layout.doubts.has_name_in(path);
}

// The folder in which the path broke off has gained nothing.
inline bool absence_stands(const Layout& layout, int folder_fd, std::string_view path) {
  Layout::Path start;
  if (layout.has_other_writers || !start.assign(path)) return false;
  struct stat status;
  const auto is_there = [&](int flags) {
    return direct_call(SYS_newfstatat, folder_fd, start.as_path(), &status, flags) == 0;
  };
  while (!is_there(AT_SYMLINK_NOFOLLOW)) {
    const std::size_t slash = start.view().rfind('/');
    if (start.size() == 0 || start == ".") return false;
    slash == std::string_view::npos ? void(start.assign(".")) : start.resize(slash);
  }
  return (!S_ISLNK(status.st_mode) || is_there(0)) && S_ISDIR(status.st_mode) &&
         presence_stands(layout, path, status);
}

// `result` and `found` are what a call for that path gave.
inline bool answer_stands(const Layout& layout, int folder_fd, const char* path, long result,
                          const struct stat& found) {
  if (result >= 0) return presence_stands(layout, path, found);
  if (result == -ENOENT) return absence_stands(layout, folder_fd, path);
  return result != -ENOTDIR && result != -ELOOP && result != -EACCES;
}

// For a call that has not been made yet.
inline bool would_stand(const Layout& layout, int folder_fd, const char* path, int flags) {
  struct stat found;
  const long result =
      direct_call(SYS_newfstatat, folder_fd, path, &found, flags & AT_SYMLINK_NOFOLLOW);
  return answer_stands(layout, folder_fd, path, result, found);
}

}  // namespace partune::launcher

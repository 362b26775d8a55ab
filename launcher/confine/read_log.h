// The first files and folders that a view's processes have read, and the files of settings that
// they have missed, each once. They write it themselves, through the shortcut, so nothing that
// guards may rest on it.
#pragma once

#include <atomic>

#include "launcher/confine/layout.h"

namespace partune::launcher {

// It starts as zero bytes, after the layout in the same file.
struct ReadLog {
  static constexpr std::size_t kOffset = (sizeof(Layout) + 0xffff) & ~0xffffUL;  // of any page size
  static constexpr int kMostFiles = 512;

  // Installed software would fill it before the job had read anything of its own.
  static bool is_software(std::string_view path) {
    for (const std::string_view folder : {"/site-packages/", "/dist-packages/", "/lib/python"}) {
      if (path.find(folder) != std::string_view::npos) return true;
    }
    for (const std::string_view folder :
         {"/proc", "/sys", "/dev", "/etc", "/run", "/lib", "/usr/lib", "/usr/share"}) {
      if (lies_in(path, folder)) return true;
    }
    return part_from(path, path.size() - 4) == ".pyc";
  }

  bool wants(std::string_view path, const struct stat& file) const {
    return count < kMostFiles && (S_ISREG(file.st_mode) || S_ISDIR(file.st_mode)) &&
           !is_software(path) && !listed.has(file.st_dev, file.st_ino);
  }

  // What stands for the status of a file that is not there. No file's, unless it would hold
  // settings.
  static struct stat status_of_missing(std::string_view path) {
    struct stat status{};
    const std::string_view extension = part_from(path, path.rfind('.'));
    if (extension != ".json" && extension != ".yaml" && extension != ".yml" && extension != ".toml")
      return status;
    status.st_mode = S_IFREG;
    for (const unsigned char letter : path) status.st_ino = status.st_ino * 131 + letter;
    return status;
  }

  void add(std::string_view whole_path, const struct stat& file) {
    listed.add(file);
    if (const int at = count++; at < kMostFiles) paths[at].assign(whole_path);
  }

  std::atomic<int> count;
  Doubts listed;
  Layout::Path paths[kMostFiles];  // absolute, as they were spelt
};

}  // namespace partune::launcher

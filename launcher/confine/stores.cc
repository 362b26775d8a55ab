#include "launcher/confine/stores.h"

#include <dirent.h>
#include <fmt/core.h>
#include <unistd.h>

#include <deque>
#include <memory>
#include <random>
#include <set>

#include "launcher/confine/disk.h"

namespace partune::launcher {
namespace {

// Beyond them, only the name of what has gone sends a read to the view.
constexpr int kMostDoubtedFiles = 4096;

std::vector<FolderEntry> read_folder(const std::string& path) {
  std::vector<FolderEntry> entries;
  const auto close_folder = [](DIR* folder) { closedir(folder); };
  const std::unique_ptr<DIR, decltype(close_folder)> folder(opendir(path.c_str()));
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..")
      entries.push_back({std::string(name), entry->d_ino, entry->d_type});
  }
  return entries;
}

std::string_view last_name(std::string_view path) {
  return path.substr(folder_of(path).size() + 1);
}

std::string mark_path(std::string_view real_folder, std::string_view name) {
  return fmt::format("{}/{}/{}", real_folder, kMarksFolder, name);
}

}  // namespace

Location Stores::locate(pid_t thread, int folder_fd, std::string_view path,
                        LastLink last_link) const {
  Location found;
  PathWalk(layout_, thread, found).follow(folder_fd, path, last_link);
  return found;
}

Location Stores::locate(std::string_view name, LastLink last_link) const {
  return locate(0, AT_FDCWD, name.empty() ? "/" : name, last_link);
}

std::vector<FolderEntry> Stores::entries_of(const Location& folder) const {
  std::vector<FolderEntry> entries;
  std::set<std::string> settled{std::string(kMarksFolder)};
  for (const auto& source : std::span(folder.sources, folder.source_count)) {
    for (FolderEntry& entry : read_folder(source.as_path())) {
      if (settled.insert(entry.name).second) entries.push_back(std::move(entry));
    }
    if (!layout_.is_in_store(source.view())) continue;
    for (FolderEntry& entry : read_folder(mark_path(source.view(), ""))) {
      if (!settled.insert(entry.name).second) continue;
      const Location moved = locate(name_of(folder) + "/" + entry.name);
      if (const auto status = moved.exists() ? status_of(real_path_of(moved)) : std::nullopt)
        entries.push_back(
            {entry.name, status->st_ino, static_cast<unsigned char>(IFTODT(moved.mode))});
    }
  }
  return entries;
}

std::string Stores::own_path(std::string_view name) const {
  return std::string(layout_.stores[layout_.area_of(name).disk].own.view()).append(name);
}

bool Stores::is_own(const Location& place) const {
  return place.exists() && place.real() == own_path(place.name.view());
}

std::string Stores::prepare_folder(std::string_view name) {
  const std::string path = own_path(name);
  if (!status_of(path)) {
    std::size_t end = path.size() - name.size();
    do {
      end = path.find('/', end + 1);
      const std::string folder = path.substr(0, end);
      if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) refuse(errno);
      // A process can come upon it by "..".
      if (const auto status = status_of(folder)) layout_.doubts.add(*status);
    } while (end != std::string::npos);
  }
  return path;
}

std::string Stores::prepare_for(std::string_view name) {
  if (const auto status = status_of(prepare_folder(folder_of(name)))) layout_.doubts.add(*status);
  doubt(locate(folder_of(name)));
  return own_path(name);
}

std::string Stores::spare_path_beside(std::string_view name) {
  const std::string folder = mark_path(folder_of(prepare_for(name)), "");
  if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) refuse(errno);
  return fmt::format("{}{}.{}", folder, kMarksFolder, std::random_device()());
}

void Stores::mark(std::string_view name, std::string_view below) {
  const std::string spare = spare_path_beside(name);
  const std::string folder = own_path(folder_of(name));
  check_call(symlink(std::string(below).c_str(), spare.c_str()));
  check_call(rename(spare.c_str(), mark_path(folder, last_name(name)).c_str()));
  utimensat(AT_FDCWD, folder.c_str(), nullptr, 0);
}

void Stores::cover(std::string_view name) {
  const Location folder = locate(folder_of(name));
  for (const auto& source : std::span(folder.sources, folder.source_count)) {
    const std::string entry = fmt::format("{}/{}", source.view(), last_name(name));
    if ((entry != own_path(name) && status_of(entry)) ||
        status_of(mark_path(source.view(), last_name(name))))
      return mark(name, kNothingBelow);
  }
}

void Stores::doubt(const Location& place, bool is_moved) {
  if (!place.exists()) return;
  for (const auto& source : std::span(place.sources, place.source_count)) {
    if (source == own_path(place.name.view())) continue;
    const std::string path = source.as_path();
    if (const auto status = status_of(path)) layout_.doubts.add(*status);
    if (!S_ISLNK(place.mode) && !(is_moved && place.is_folder())) continue;
    doubt_name(last_name(path));
    doubt_all_in(path);
  }
}

void Stores::doubt_all_in(const std::string& real_path) {
  std::set<std::pair<dev_t, ino_t>> folders;
  std::deque<std::string> waiting{real_path};
  for (int count = 0; count < kMostDoubtedFiles && !waiting.empty(); ++count, waiting.pop_front()) {
    const std::string& path = waiting.front();
    struct stat status{};
    if (lstat(path.c_str(), &status) != 0) continue;
    layout_.doubts.add(status);
    if (S_ISLNK(status.st_mode) && stat(path.c_str(), &status) == 0) layout_.doubts.add(status);
    if (!S_ISDIR(status.st_mode) || !folders.emplace(status.st_dev, status.st_ino).second ||
        std::ssize(waiting) > kMostDoubtedFiles)
      continue;
    for (const FolderEntry& entry : read_folder(path)) waiting.push_back(path + "/" + entry.name);
  }
}

std::string Stores::adopt(const Location& folder) {
  const std::string own = own_path(folder.name.view());
  std::string below;
  for (const auto& source : std::span(folder.sources, folder.source_count)) {
    if (source != own) below.append(below.empty() ? "" : "/").append(source.view());
  }
  if (below.empty()) return std::string(kNothingBelow);
  if (is_own(folder)) return below;
  struct stat status{};
  check_call(lstat(folder.real().as_path(), &status));
  folder.merge_times(status);
  doubt(folder);
  prepare_folder(folder.name.view());
  chmod(own.c_str(), (status.st_mode & 07777) | S_IRWXU);
  const timespec times[] = {status.st_atim, status.st_mtim};
  utimensat(AT_FDCWD, own.c_str(), times, 0);
  mark(folder.name.view(), below);
  return below;
}

}  // namespace partune::launcher

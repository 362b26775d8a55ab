#include "launcher/confine/file_view.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <random>

#include "launcher/confine/disk.h"
#include "launcher/confine/mounts.h"
#include "launcher/confine/read_log.h"
#include "launcher/confine/view_editor.h"

// The build puts the shortcut's file between them.
extern "C" const char partune_shortcut_start[], partune_shortcut_end[];

namespace partune::launcher {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTemporaryPrefix = "partune-view-";
constexpr std::string_view kNodePrefix = "node_";
constexpr std::size_t kSharedBytes = ReadLog::kOffset + sizeof(ReadLog);
constexpr const char* kTemporaryLink = "temporary";

// In memory, so that no disk's rule against programs applies.
Descriptor nameless_file(const char* name) {
  constexpr unsigned kCloseOnExec = 1;
  Descriptor file(static_cast<int>(syscall(SYS_memfd_create, name, kCloseOnExec)));
  if (!file) throw_errno("cannot make a private view of the files");
  return file;
}

std::string path_for_others(const Descriptor& file) {
  return fmt::format("/proc/{}/fd/{}", getpid(), file.get());
}

std::vector<fs::path> paths_in(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code gone;
  for (fs::directory_iterator entry(folder, gone), end; entry != end; entry.increment(gone))
    paths.push_back(entry->path());
  std::ranges::sort(paths);
  return paths;
}

bool remove_nodes_part(const fs::path& node_folder) {
  std::error_code absent;
  const fs::path temporary = fs::read_symlink(node_folder / kTemporaryLink, absent);
  // The link may have come with a copy of someone else's sweep, and must not name just any folder.
  return (!temporary.filename().native().starts_with(kTemporaryPrefix) ||
          remove_whole(temporary)) &&
         remove_whole(node_folder);
}

// The last node to leave takes the shared store along.
bool leave_view(const fs::path& node_folder, const std::vector<fs::path>& made_folders) {
  const fs::path folder = node_folder.parent_path();
  const auto is_a_nodes = [](const fs::path& path) {
    return path.filename().native().starts_with(kNodePrefix);
  };
  if (!remove_nodes_part(node_folder)) return false;
  if (std::ranges::none_of(paths_in(folder), is_a_nodes) && !remove_whole(folder)) return false;
  for (const fs::path& made : made_folders) rmdir(made.c_str());
  return true;
}

std::uint64_t bytes_in(const fs::path& path) {
  const std::optional<struct stat> status = status_of(path);
  if (!status || !S_ISDIR(status->st_mode))
    return status && S_ISREG(status->st_mode) ? status->st_size : 0;
  std::uint64_t size_bytes = 0;
  for (const fs::path& each : paths_in(path)) size_bytes += bytes_in(each);
  return size_bytes;
}

void list_changes(const fs::path& stored, const fs::path& name, std::vector<FileChange>& changes) {
  const fs::path marks = stored / kMarksFolder;
  std::error_code unmarked;
  for (const fs::path& path : paths_in(stored)) {
    if (path == marks) continue;
    const bool is_new = fs::read_symlink(marks / path.filename(), unmarked) == kNothingBelow;
    if (fs::is_directory(fs::symlink_status(path, unmarked)) && !is_new) {
      list_changes(path, name / path.filename(), changes);
    } else {
      changes.push_back({name / path.filename(), false, bytes_in(path)});
    }
  }
  for (const fs::path& mark : paths_in(marks)) {
    if (!status_of(stored / mark.filename()))
      changes.push_back(
          {name / mark.filename(), fs::read_symlink(mark, unmarked) == kNothingBelow});
  }
}

bool starts_with_content(const std::string& file, const std::string& start) {
  std::ifstream whole(file, std::ios::binary);
  std::ifstream part(start, std::ios::binary);
  using Bytes = std::istreambuf_iterator<char>;
  return std::mismatch(Bytes(part), Bytes(), Bytes(whole), Bytes()).first == Bytes();
}

void list_losses(const Stores& records, const fs::path& name, std::vector<FileChange>& losses) {
  const std::optional<struct stat> real = status_of(name);
  const Location place = records.locate(name.native());
  if (!real || S_ISLNK(real->st_mode)) return;
  if (!place.exists() || place.is_folder() != S_ISDIR(real->st_mode)) {
    losses.push_back({name, true});
  } else if (place.is_folder()) {
    for (const fs::path& path : paths_in(name)) list_losses(records, path, losses);
  } else if (S_ISREG(real->st_mode) && !starts_with_content(real_path_of(place), name)) {
    losses.push_back({name, false, static_cast<std::uint64_t>(real->st_size)});
  }
}

}  // namespace

FileView::FileView(ViewPlan plan)
    : plan_(std::move(plan)),
      shortcut_(nameless_file("partune-shortcut")),
      layout_file_(nameless_file("partune-view")) {
  const std::string failure = "cannot make a private view of the files in " + plan_.home.string();
  void* memory =
      ftruncate(layout_file_.get(), kSharedBytes) != 0
          ? MAP_FAILED
          : mmap(nullptr, kSharedBytes, PROT_READ | PROT_WRITE, MAP_SHARED, layout_file_.get(), 0);
  if (memory == MAP_FAILED ||
      !write_all(shortcut_.get(), {partune_shortcut_start, partune_shortcut_end}))
    throw_errno(failure);
  layout_.reset(static_cast<Layout*>(memory), [](Layout* each) { munmap(each, kSharedBytes); });

  const fs::path home = fs::weakly_canonical(fs::absolute(plan_.home));
  const fs::path node_folder = home / plan_.name / fmt::format("{}{}", kNodePrefix, plan_.node);
  std::vector<fs::path> made_folders{home};
  while (!fs::exists(made_folders.back().parent_path()))
    made_folders.push_back(made_folders.back().parent_path());
  janitor_.emplace([&] { return leave_view(node_folder, made_folders); });

  std::error_code unusable;
  const fs::path temporary = fs::canonical(plan_.temporary_folder, unusable) /
                             fmt::format("{}{}", kTemporaryPrefix, std::random_device()());
  const fs::path stores[] = {node_folder / "files", home / plan_.name / "files", temporary};
  // Another node removes the folders above if it finds them empty.
  for (int tries = 0; tries < 3 && !fs::exists(node_folder); ++tries)
    fs::create_directories(node_folder, unusable);
  chmod(node_folder.parent_path().c_str(), S_IRWXU);
  if (plan_.base != nullptr) {
    const Layout& base = plan_.base->layout();
    layout_->area_count = base.area_count;
    std::copy_n(base.areas, base.area_count, layout_->areas);
    layout_->doubts.add_all(base.doubts);
  } else {
    lay_out_areas(home, temporary, *layout_);
  }
  layout_->has_other_writers = plan_.node_count > 1;
  hidden_ = {home};
  for (int disk = 0; disk < Layout::kDiskCount; ++disk) {
    const auto areas = std::span(layout_->areas, layout_->area_count);
    if (std::ranges::count(areas, disk, &Layout::Area::disk) == 0) continue;
    fs::path store = stores[disk];
    if (disk == Layout::kTemporary) {
      fs::create_symlink(temporary, node_folder / kTemporaryLink, unusable);
      if (temporary.is_absolute() && mkdir(temporary.c_str(), S_IRWXU) == 0) {
        hidden_.push_back(temporary);
      } else {
        store = node_folder / "temporary_files";
      }
    }
    if (mkdir(store.c_str(), S_IRWXU) != 0 && errno != EEXIST) throw_errno(failure);
    if (!layout_->stores[disk].own.assign(store.native())) refuse(ENAMETOOLONG);
    if (plan_.base != nullptr) layout_->stores[disk].base = plan_.base->layout().stores[disk].own;
  }
  for (const Passage& passage : plan_.passages.all()) {
    int& count = layout_->open_folder_count;
    if (passage.reach == Reach::kEverything && !passage.path.empty() &&
        count < Layout::kMostOpenFolders && layout_->open_folders[count].assign(passage.path))
      ++count;
  }
  // Or a copy of the working folder would take in its own copy.
  Stores records(*layout_);
  for (const std::string& folder : hidden_) {
    records.doubt(records.locate(folder));
    records.mark(folder, kNothingBelow);
  }
}

std::optional<fs::path> FileView::real_path(const fs::path& path) const {
  const Location found = Stores(*layout_).locate(path.native(), LastLink::kFollowed);
  if (!found.is_detour) return found.exists() ? std::optional(path) : std::nullopt;
  return found.exists() ? std::optional(real_path_of(found)) : std::nullopt;
}

fs::path FileView::name_of_real(const fs::path& real_path) const {
  const std::string_view name = layout_->without_store(real_path.native());
  return name.empty() ? "/" : name;
}

std::vector<fs::path> FileView::store_folders() const {
  std::vector<fs::path> folders;
  for (const Layout::Stores& stores : layout_->stores) {
    if (stores.own.size() > 0) folders.emplace_back(stores.own.view());
  }
  return folders;
}

void FileView::make_folders(const fs::path& path) {
  ViewEditor editor(*layout_, plan_.passages);
  fs::path so_far;
  for (const fs::path& name : path) {
    so_far /= name;
    const Location place = editor.stores().locate(so_far.native(), LastLink::kFollowed);
    if (place.is_folder()) continue;
    if (mkdir(editor.path_to_create(place, true).c_str(), 0777) != 0 && errno != EEXIST)
      refuse(errno);
  }
}

std::vector<FileChange> FileView::changes() const {
  std::vector<FileChange> changes;
  for (const fs::path& store : store_folders()) list_changes(store, "/", changes);
  std::erase_if(changes, [&](const FileChange& change) {
    return std::ranges::count(hidden_, change.path.native()) > 0 ||
           (change.is_removed && !status_of(change.path));
  });
  return changes;
}

std::vector<fs::path> FileView::files_read() const {
  const auto& log = *reinterpret_cast<const ReadLog*>(reinterpret_cast<const char*>(layout_.get()) +
                                                      ReadLog::kOffset);
  std::vector<fs::path> files;
  for (const Layout::Path& path :
       std::span(log.paths, std::clamp<int>(log.count, 0, ReadLog::kMostFiles))) {
    if (path.size() > 0 && path.size() < sizeof path)
      files.push_back(name_of_real(path.view()).lexically_normal());
  }
  return files;
}

std::vector<FileChange> FileView::losses() const {
  std::vector<FileChange> losses;
  for (const FileChange& change : changes()) list_losses(Stores(*layout_), change.path, losses);
  return losses;
}

std::string FileView::preload_path() const { return path_for_others(shortcut_); }

void FileView::add_variables(Environment& environment) const {
  // Last, so that other libraries which stand in for the same functions can pass them on to it.
  std::string& preloads = environment["LD_PRELOAD"];
  preloads += (preloads.empty() ? "" : ":") + preload_path();
  environment[kLayoutVariable] = path_for_others(layout_file_);
}

void FileView::remove_variables(Environment& environment) const {
  environment.erase(kLayoutVariable);
  const auto preloads = environment.find("LD_PRELOAD");
  if (preloads == environment.end()) return;
  std::string& list = preloads->second;
  const std::string own = preload_path();
  if (const std::size_t at = list.find(own); at != std::string::npos)
    list.erase(at - (at > 0 ? 1 : 0), own.size() + 1);
  if (list.empty()) environment.erase(preloads);
}

void remove_abandoned_view(const fs::path& folder) {
  for (const fs::path& node_folder : paths_in(folder)) {
    if (node_folder.filename().native().starts_with(kNodePrefix)) remove_nodes_part(node_folder);
  }
  remove_whole(folder);
  rmdir(folder.parent_path().c_str());
}

}  // namespace partune::launcher

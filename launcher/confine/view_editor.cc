#include "launcher/confine/view_editor.h"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

#include "launcher/confine/disk.h"

namespace partune::launcher {
namespace {

// A larger file is not copied merely to get another mode or time.
constexpr off_t kMostBytesToAlter = 64 << 20;

void require_existing(const Location& place) {
  if (!place.exists()) refuse(place.error != 0 ? place.error : ENOENT);
}

void require_access(const std::string& real_path, int wanted) {
  check_call(access(real_path.c_str(), wanted));
}

struct stat status_at(const Location& place) {
  struct stat status{};
  check_call(lstat(place.real().as_path(), &status));
  return status;
}

}  // namespace

ViewEditor::~ViewEditor() {
  for (const std::string& name : lent_names_) {
    const auto status = status_of(name);
    if (status && S_ISSOCK(status->st_mode) && made_for_real_.contains(name)) unlink(name.c_str());
  }
}

void ViewEditor::lend_real_name(const Location& place) {
  if (place.error == 0 && is_original(place) && lent_names_.insert(name_of(place)).second)
    passages_.add({name_of(place), Reach::kNewFiles});
}

// Nothing private lies at its name or hides a folder above it.
bool ViewEditor::is_original(const Location& place) const {
  return !place.is_detour || !stores_.locate(place.name.view()).is_detour;
}

bool ViewEditor::was_made_here(std::string_view name) const {
  for (; !name.empty(); name = folder_of(name)) {
    if (made_for_real_.contains(name)) return true;
  }
  return false;
}

bool ViewEditor::is_made_for_real(const Location& place, Reach least) const {
  return passages_.reach_at(place.name.view()) >= least && is_original(place);
}

bool ViewEditor::is_written_for_real(const Location& file, bool is_emptied) const {
  const Reach reach = passages_.reach_at(file.name.view());
  if (reach < Reach::kNewFiles || !is_original(file)) return false;
  // An empty file in a cache is a lock, which the user's own job must see taken.
  return reach >= (is_emptied ? Reach::kContents : Reach::kSharedMemory) ||
         was_made_here(file.name.view()) || (S_ISREG(file.mode) && status_at(file).st_size == 0);
}

bool ViewEditor::is_removed_for_real(const Location& place) const {
  const std::string_view name = place.name.view();
  return is_made_for_real(place, was_made_here(name) ? Reach::kNewFiles : Reach::kEverything);
}

bool ViewEditor::is_mount(const Location& place) const {
  return stores_.layout().area_of(place.name.view()).folder == place.name.view();
}

void ViewEditor::require_writable_folder(const Location& place) const {
  const Location folder = stores_.locate(folder_of(place.name.view()));
  require_existing(folder);
  require_access(real_path_of(folder), W_OK | X_OK);
  const uid_t user = geteuid();
  if ((folder.mode & S_ISVTX) != 0 && place.exists() && user != 0 &&
      status_at(place).st_uid != user && status_at(folder).st_uid != user)
    refuse(EPERM);
}

std::string ViewEditor::path_to_create(const Location& place, bool is_folder) {
  if (place.error != 0) refuse(place.error);
  if (place.exists()) refuse(EEXIST);
  if (place.ends_in_slash && !is_folder) refuse(ENOENT);
  std::string name = name_of(place);
  if (is_made_for_real(place, is_folder ? Reach::kOnTheWay : Reach::kNewFiles)) {
    // Those above an open folder may be there only in the view.
    std::error_code unwritable;
    std::filesystem::create_directories(folder_of(name), unwritable);
    if (passages_.reach_at(name) > Reach::kOnTheWay) made_for_real_.insert(name);
    return name;
  }
  require_writable_folder(place);
  // Its mark keeps out a folder of that name which the user's own job makes later.
  if (is_folder && stores_.locate(folder_of(name)).source_count >
                       (stores_.is_own(stores_.locate(folder_of(name))) ? 1 : 0))
    stores_.mark(name, kNothingBelow);
  return stores_.prepare_for(name);
}

std::string ViewEditor::copy_up(const Location& file, std::uint64_t kept_bytes) {
  const std::string spare = stores_.spare_path_beside(file.name.view());
  std::string own = stores_.own_path(file.name.view());
  try {
    copy_entry(real_path_of(file), spare, kept_bytes, gives_up_);
    stores_.doubt(file);
    check_call(::rename(spare.c_str(), own.c_str()));
  } catch (const std::system_error&) {
    unlink(spare.c_str());
    throw;
  }
  return own;
}

std::string ViewEditor::path_to_write(const Location& file, std::uint64_t kept_bytes) {
  require_existing(file);
  if (file.is_folder()) refuse(EISDIR);
  if (!S_ISREG(file.mode) || stores_.is_own(file) ||
      is_written_for_real(file, kept_bytes != kAllBytes))
    return real_path_of(file);
  require_access(real_path_of(file), W_OK);
  return copy_up(file, kept_bytes);
}

std::string ViewEditor::folder_for_nameless_file(const Location& folder) {
  require_existing(folder);
  if (!folder.is_folder()) refuse(ENOTDIR);
  if (is_made_for_real(folder, Reach::kNewFiles)) return real_path_of(folder);
  require_access(real_path_of(folder), W_OK | X_OK);
  return stores_.prepare_folder(folder.name.view());
}

std::optional<std::string> ViewEditor::path_to_alter(const Location& place) {
  require_existing(place);
  if (stores_.is_own(place) || is_removed_for_real(place)) return real_path_of(place);
  const struct stat status = status_at(place);
  const bool is_plain = S_ISREG(place.mode) || S_ISLNK(place.mode) || place.is_folder();
  if (geteuid() != 0 && status.st_uid != geteuid() && access(place.real().as_path(), W_OK) != 0)
    refuse(EPERM);
  // In a passage, a private copy would keep later writes from passing.
  if (!is_plain || is_mount(place) || is_made_for_real(place, Reach::kOnTheWay) ||
      (S_ISREG(place.mode) && status.st_size > kMostBytesToAlter))
    return std::nullopt;
  if (!place.is_folder()) return copy_up(place, kAllBytes);
  stores_.adopt(place);
  return stores_.own_path(place.name.view());
}

void ViewEditor::remove(const Location& place, bool is_folder) {
  require_existing(place);
  if (is_folder != place.is_folder()) refuse(is_folder ? ENOTDIR : EISDIR);
  if (place.ends_in_slash && !is_folder) refuse(ENOTDIR);
  if (place.ends_in_dot) refuse(EINVAL);
  if (is_mount(place)) refuse(EBUSY);
  const std::string name = name_of(place);
  if (place.source_count == 1 && is_removed_for_real(place)) {
    check_call(is_folder ? rmdir(name.c_str()) : unlink(name.c_str()));
    made_for_real_.erase(name);
    return;
  }
  require_writable_folder(place);
  if (is_folder && !stores_.entries_of(place).empty()) refuse(ENOTEMPTY);
  stores_.doubt(place);
  stores_.cover(name);
  if (!remove_whole(stores_.own_path(name))) refuse(errno);
}

void ViewEditor::remove_all(const Location& place) {
  for (const FolderEntry& entry :
       place.is_folder() ? stores_.entries_of(place) : std::vector<FolderEntry>{})
    remove_all(stores_.locate(name_of(place) + "/" + entry.name));
  remove(stores_.locate(place.name.view()), place.is_folder());
}

void ViewEditor::copy_out(const Location& from, const std::string& real_path) {
  if (!from.is_folder()) return copy_entry(real_path_of(from), real_path, kAllBytes, gives_up_);
  check_call(mkdir(real_path.c_str(), S_IRWXU));
  for (const FolderEntry& entry : stores_.entries_of(from))
    copy_out(stores_.locate(name_of(from) + "/" + entry.name), real_path + "/" + entry.name);
  chmod(real_path.c_str(), from.mode & 07777);
}

void ViewEditor::check_rename(const Location& from, const Location& to) const {
  const bool is_same = from.name == to.name.view();
  if (!is_same && lies_in(to.name.view(), from.name.view())) refuse(EINVAL);
  if (!is_same && lies_in(from.name.view(), to.name.view())) refuse(ENOTEMPTY);
  if (!from.is_folder() && (from.ends_in_slash || to.ends_in_slash)) refuse(ENOTDIR);
  if (is_same) return;
  for (const Location* place : {&from, &to}) {
    if (!is_made_for_real(*place, Reach::kEverything)) require_writable_folder(*place);
  }
  if (is_mount(from) || is_mount(to)) refuse(EBUSY);
  if (!to.exists()) return;
  if (from.is_folder() != to.is_folder()) refuse(from.is_folder() ? ENOTDIR : EISDIR);
  if (to.is_folder() && !stores_.entries_of(to).empty()) refuse(ENOTEMPTY);
}

void ViewEditor::rename(const Location& from, const Location& to, bool may_replace) {
  if (from.error != 0 || to.error != 0) refuse(from.error != 0 ? from.error : to.error);
  if (from.ends_in_dot || to.ends_in_dot) refuse(EBUSY);
  require_existing(from);
  if (to.exists() && !may_replace) refuse(EEXIST);
  check_rename(from, to);
  if (to.exists()) {
    const struct stat one = status_at(from);
    const struct stat other = status_at(to);
    if (one.st_dev == other.st_dev && one.st_ino == other.st_ino) return;
  }
  const bool arrives_for_real = to.exists() ? to.source_count == 1 && is_written_for_real(to, true)
                                            : is_made_for_real(to, Reach::kNewFiles);
  arrives_for_real ? move_out(from, to) : move_within(from, to);
}

// Into a passage.
void ViewEditor::move_out(const Location& from, const Location& to) {
  const std::string target = to.exists() ? name_of(to) : path_to_create(to, true);
  if (from.source_count == 1 && is_removed_for_real(from)) {
    check_call(::rename(from.real().as_path(), target.c_str()));
    made_for_real_.erase(name_of(from));
    return;
  }
  if (stores_.is_own(from) && !from.is_folder()) {
    stores_.cover(from.name.view());
    if (::rename(from.real().as_path(), target.c_str()) == 0) return;
  }
  const std::string spare = fmt::format("{}/.partune-{}", folder_of(target), getpid());
  try {
    copy_out(from, spare);
    check_call(::rename(spare.c_str(), target.c_str()));
  } catch (const std::system_error&) {
    remove_whole(spare);
    throw;
  }
  remove_all(from);
}

// What was in a passage before stays there, since the view is thrown away.
void ViewEditor::move_within(const Location& from, const Location& to) {
  const std::string old_name = name_of(from);
  const std::string new_name = name_of(to);
  const std::string target = stores_.prepare_for(new_name);
  stores_.doubt(from, true);
  stores_.doubt(to);
  if (was_made_here(old_name) && is_removed_for_real(from)) {
    const std::string spare = stores_.spare_path_beside(new_name);
    copy_out(from, spare);
    stores_.mark(new_name, kNothingBelow);
    if (to.is_folder()) remove_whole(target);
    check_call(::rename(spare.c_str(), target.c_str()));
    return remove_all(from);
  }
  if (!from.is_folder() && !stores_.is_own(from)) {
    stores_.mark(new_name, from.real().view());
    unlink(target.c_str());
    return stores_.mark(old_name, kNothingBelow);
  }
  const Layout& layout = stores_.layout();
  if (layout.area_of(old_name).disk != layout.area_of(new_name).disk) refuse(EXDEV);
  if (from.is_folder()) {
    stores_.mark(new_name, stores_.adopt(from));
    remove_whole(target);
  }
  stores_.cover(old_name);
  check_call(::rename(stores_.own_path(old_name).c_str(), target.c_str()));
}

void ViewEditor::link(const Location& from, const Location& to) {
  require_existing(from);
  if (to.error != 0 || to.exists()) refuse(to.error != 0 ? to.error : EEXIST);
  if (from.is_folder()) refuse(to.ends_in_slash ? ENOENT : EPERM);
  const bool is_real = is_made_for_real(to, Reach::kNewFiles);
  const std::string target = path_to_create(to, false);
  const std::string source = real_path_of(from);
  // A true link to an original would let it be written through.
  if (is_real ? !is_removed_for_real(from) : is_removed_for_real(from))
    return copy_entry(source, target, kAllBytes, gives_up_);
  if (!is_real && !stores_.is_own(from)) return stores_.mark(to.name.view(), source);
  check_call(::link(source.c_str(), target.c_str()));
}

}  // namespace partune::launcher

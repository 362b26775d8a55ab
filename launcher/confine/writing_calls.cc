// The calls that can change a file or folder. None of them goes ahead with a path that the editor
// has not approved.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "launcher/confine/call_rules.h"
#include "launcher/confine/disk.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

constexpr int kNoReplace = 1;  // RENAME_NOREPLACE

void write_at(SystemCall& call, PathArguments where, const Location& place,
              const std::string& path) {
  if (place.is_detour || place.name != path) call.set_path(where.path, path);
}

// Of the kernel's own files, only those of a confined process can be written.
bool belongs_to_others(std::string_view name) {
  if (!lies_in(name, "/proc")) return lies_in(name, "/sys");
  const std::vector<std::string> parts = split(name, '/');
  return parts.size() < 3 || !is_confined_process(to_int(parts[1]).value_or(0));
}

void open_through_view(Warden& warden, SystemCall& call, PathArguments where, int flags) {
  const bool writes = (flags & (O_ACCMODE | O_TRUNC)) != 0;
  const bool creates = (flags & O_CREAT) != 0;
  const LastLink last_link = creates && (flags & O_EXCL) != 0 ? LastLink::kAlwaysKept
                             : (flags & O_NOFOLLOW) != 0      ? LastLink::kKept
                                                              : LastLink::kFollowed;
  if ((flags & O_PATH) != 0 || (!writes && !creates))
    return read_through_view(warden, call, where, last_link);

  ViewEditor& editor = warden.editor;
  const Location place = warden.locate(call, where, last_link);
  if ((flags & O_TMPFILE) == O_TMPFILE)
    return write_at(call, where, place, editor.folder_for_nameless_file(place));
  if (creates && (place.ends_in_slash || place.error != 0)) {
    const Location name = warden.locate(call, where, LastLink::kAlwaysKept);
    if (name.error == 0 && (name.ends_in_slash || place.ends_in_slash)) refuse(EISDIR);
  }
  if (creates && (!place.exists() || last_link == LastLink::kAlwaysKept))
    return write_at(call, where, place, editor.path_to_create(place, false));
  if (place.exists() && S_ISLNK(place.mode)) refuse(ELOOP);
  if (place.exists() && place.is_open_file) {
    const std::string target = link_target(real_path_of(place));
    const bool is_users_file = target.starts_with('/') && !target.ends_with(" (deleted)") &&
                               !lies_in(target, "/dev") &&
                               !editor.stores().layout().is_in_store(target);
    if (is_users_file && belongs_to_others(place.name.view()))
      return write_at(call, where, place, "/dev/null");
    // As by `tee /dev/stderr`, which would empty the user's log.
    if (is_users_file && (flags & O_TRUNC) != 0) {
      call.become(SYS_openat,
                  {static_cast<std::uint64_t>(AT_FDCWD), call.lend(name_of(place).append(1, '\0')),
                   static_cast<std::uint64_t>((flags & ~O_TRUNC) | O_APPEND), 0});
      return;
    }
    return write_at(call, where, place, real_path_of(place));
  }
  if (place.exists() && S_ISREG(place.mode) && writes && !editor.stores().is_own(place) &&
      (lies_in(place.name.view(), "/proc") || lies_in(place.name.view(), "/sys"))) {
    check_call(access(place.real().as_path(), W_OK));
    return write_at(call, where, place,
                    belongs_to_others(place.name.view()) ? "/dev/null" : real_path_of(place));
  }
  write_at(call, where, place,
           !writes && !place.is_folder()
               ? real_path_of(place)
               : editor.path_to_write(place, (flags & O_TRUNC) != 0 ? 0 : ViewEditor::kAllBytes));
}

void truncate_through_view(Warden& warden, SystemCall& call) {
  const Location place = warden.locate(call, {0}, LastLink::kFollowed);
  if (place.is_open_file) refuse(EPERM);
  write_at(call, {0}, place, warden.editor.path_to_write(place, call[1]));
}

CallRule creation(const char* name, PathArguments where, bool is_folder) {
  return {name, [=](Warden& warden, SystemCall& call) {
            const Location place = warden.locate(call, where, LastLink::kAlwaysKept);
            write_at(call, where, place, warden.editor.path_to_create(place, is_folder));
          }};
}

void remove_from_view(Warden& warden, SystemCall& call, PathArguments where, bool is_folder) {
  warden.editor.remove(warden.locate(call, where, LastLink::kAlwaysKept), is_folder);
  call.answer = 0;
}

void rename_in_view(Warden& warden, SystemCall& call, PathArguments from, PathArguments to,
                    int flags) {
  if ((flags & ~kNoReplace) != 0) refuse(EINVAL);  // as NFS does
  warden.editor.rename(warden.locate(call, from, LastLink::kAlwaysKept),
                       warden.locate(call, to, LastLink::kAlwaysKept), flags == 0);
  call.answer = 0;
}

// The file that a descriptor has open, if it has a name in the view.
std::optional<Location> locate_open_file(Warden& warden, const std::string& link) {
  Stores& stores = warden.editor.stores();
  const std::string target = link_target(link);
  if (target.empty()) refuse(EBADF);
  const Location place = stores.locate(stores.layout().without_store(target));
  struct stat open_file{};
  if (!target.starts_with('/') || !place.exists() || stat(link.c_str(), &open_file) != 0)
    return std::nullopt;
  const bool is_same = status_of(real_path_of(place)).value().st_ino == open_file.st_ino;
  return is_same || place.is_folder() ? std::optional(place) : std::nullopt;
}

bool has_no_name(const std::string& link) {
  struct stat status{};
  return stat(link.c_str(), &status) == 0 && status.st_nlink == 0;
}

void link_in_view(Warden& warden, SystemCall& call, PathArguments from, PathArguments to,
                  int flags) {
  const bool is_descriptor =
      (flags & AT_EMPTY_PATH) != 0 && call.memory.read_path(call[from.path]).empty();
  const Location target = warden.locate(call, to, LastLink::kAlwaysKept);
  std::optional<Location> source = warden.locate(
      call, from, (flags & AT_SYMLINK_FOLLOW) != 0 ? LastLink::kFollowed : LastLink::kKept);
  if (is_descriptor || source->is_open_file) {
    const std::string link =
        is_descriptor ? call.link_to_descriptor(from.folder_fd(call)) : name_of(*source);
    if (has_no_name(link))
      return write_at(call, to, target, warden.editor.path_to_create(target, false));
    source = locate_open_file(warden, link);
    if (!source) refuse(EXDEV);
  }
  warden.editor.link(*source, target);
  call.answer = 0;
}

// Returns the path for which the call must be made instead, if there is one.
std::optional<std::string> alter_open_file(Warden& warden, SystemCall& call,
                                           const std::string& link) {
  if (has_no_name(link)) return std::nullopt;
  const std::optional<Location> place = locate_open_file(warden, link);
  std::optional<std::string> path = place ? warden.editor.path_to_alter(*place) : std::nullopt;
  if (!path) call.answer = 0;
  return path == link_target(link) ? std::nullopt : path;
}

void alter_in_view(Warden& warden, SystemCall& call, PathArguments where, int flags) {
  const bool has_path = call[where.path] != 0 && ((flags & AT_EMPTY_PATH) == 0 ||
                                                  !call.memory.read_path(call[where.path]).empty());
  std::optional<std::string> path;
  if (!has_path) {
    path = alter_open_file(warden, call, call.link_to_descriptor(where.folder_fd(call)));
  } else if (const Location place = warden.locate(call, where, last_link_by(flags));
             place.is_open_file) {
    path = alter_open_file(warden, call, name_of(place));
  } else if (path = warden.editor.path_to_alter(place); !path) {
    call.answer = 0;
  }
  if (path) call.set_path(where.path, *path);
}

// `flags` is the argument that has them, if there is one.
CallRule alteration(const char* name, PathArguments where, int flags = -1) {
  return {name, [=](Warden& warden, SystemCall& call) {
            alter_in_view(warden, call, where, flags < 0 ? 0 : call.integer(flags));
          }};
}

CallRule alteration_of_link(const char* name) {
  return {name, [](Warden& warden, SystemCall& call) {
            alter_in_view(warden, call, {0}, AT_SYMLINK_NOFOLLOW);
          }};
}

// Of an original, only the mode is worth the trouble of another call.
CallRule alteration_by_descriptor(const char* name) {
  return {name, [](Warden& warden, SystemCall& call) {
            const auto path =
                alter_open_file(warden, call, call.link_to_descriptor(call.integer(0)));
            if (!path) return;
            if (call.given.number() == SYS_fchmod) check_call(chmod(path->c_str(), call[1]));
            call.answer = 0;
          }};
}

std::vector<std::vector<ArgumentTest>> unless_passed_to_read(int flags) {
  std::vector<std::vector<ArgumentTest>> cases{{kLacksPass}};
  for (const unsigned bit : {O_WRONLY, O_RDWR, O_CREAT, O_TRUNC})
    cases.push_back({{flags, ArgumentTest::kHasBit, bit}});
  return cases;
}

}  // namespace

std::vector<CallRule> writing_calls() {
  return {
      {"open",
       [](auto& warden, auto& call) { open_through_view(warden, call, {0}, call.integer(1)); }},
      {"openat",
       [](auto& warden, auto& call) { open_through_view(warden, call, {1, 0}, call.integer(2)); },
       unless_passed_to_read(2)},
      {"creat",
       [](auto& warden, auto& call) {
         open_through_view(warden, call, {0}, O_WRONLY | O_CREAT | O_TRUNC);
       }},
      {"truncate", truncate_through_view},
      creation("mkdir", {0}, true),
      creation("mkdirat", {1, 0}, true),
      creation("mknod", {0}, false),
      creation("mknodat", {1, 0}, false),
      creation("symlink", {1}, false),
      creation("symlinkat", {2, 1}, false),
      {"unlink", [](auto& warden, auto& call) { remove_from_view(warden, call, {0}, false); }},
      {"rmdir", [](auto& warden, auto& call) { remove_from_view(warden, call, {0}, true); }},
      {"unlinkat",
       [](auto& warden, auto& call) {
         remove_from_view(warden, call, {1, 0}, (call[2] & AT_REMOVEDIR) != 0);
       }},
      {"rename", [](auto& warden, auto& call) { rename_in_view(warden, call, {0}, {1}, 0); }},
      {"renameat",
       [](auto& warden, auto& call) { rename_in_view(warden, call, {1, 0}, {3, 2}, 0); }},
      {"renameat2",
       [](auto& warden, auto& call) {
         rename_in_view(warden, call, {1, 0}, {3, 2}, call.integer(4));
       }},
      {"link", [](auto& warden, auto& call) { link_in_view(warden, call, {0}, {1}, 0); }},
      {"linkat", [](auto& warden,
                    auto& call) { link_in_view(warden, call, {1, 0}, {3, 2}, call.integer(4)); }},
      alteration("chmod", {0}),
      alteration("fchmodat", {1, 0}),
      alteration("chown", {0}),
      alteration("fchownat", {1, 0}, 4),
      alteration("utime", {0}),
      alteration("utimes", {0}),
      alteration("futimesat", {1, 0}),
      alteration("utimensat", {1, 0}, 3),
      alteration("setxattr", {0}),
      alteration("removexattr", {0}),
      alteration_of_link("lchown"),
      alteration_of_link("lsetxattr"),
      alteration_of_link("lremovexattr"),
      alteration_by_descriptor("fchmod"),
      alteration_by_descriptor("fchown"),
      alteration_by_descriptor("fsetxattr"),
      alteration_by_descriptor("fremovexattr"),
  };
}

}  // namespace partune::launcher

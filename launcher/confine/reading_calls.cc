// The calls that read a file or folder by its name, where the shortcut did not make them.
#include <dirent.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "launcher/confine/call_rules.h"
#include "launcher/confine/disk.h"
#include "launcher/confine/quick_look.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

// Positions in a merged listing. Every file system lets a folder be sought to them.
constexpr long kFirstPosition = 1 << 30;
constexpr long kEndPosition = INT32_MAX - 1;
constexpr std::size_t kMostListings = 256;

// Most of what comes here is the dynamic loader's search for libraries.
bool is_plainly_untouched(Warden& warden, SystemCall& call, PathArguments where,
                          LastLink last_link) {
  const std::string path = call.memory.read_path(call[where.path]);
  const bool is_ours_too =
      path.starts_with('/') && !lies_in(path, "/proc") && !lies_in(path, "/dev");
  return is_ours_too && would_stand(warden.editor.stores().layout(), AT_FDCWD, path.c_str(),
                                    last_link == LastLink::kFollowed ? 0 : AT_SYMLINK_NOFOLLOW);
}

// A folder within a moved one gets a place in the store before a process can hold on to it.
Location locate_to_read(Warden& warden, SystemCall& call, PathArguments where, LastLink last_link) {
  Stores& stores = warden.editor.stores();
  Location place = warden.locate(call, where, last_link);
  if (!place.is_detour) return place;
  if (!place.exists()) refuse(place.error != 0 ? place.error : ENOENT);
  if (!place.is_folder() || place.is_at_home(stores.layout())) return place;
  stores.adopt(place);
  return stores.locate(place.name.view());
}

void stat_through_view(Warden& warden, SystemCall& call, PathArguments where, int buffer,
                       int flags) {
  if (is_plainly_untouched(warden, call, where, last_link_by(flags))) return;
  const Location place = locate_to_read(warden, call, where, last_link_by(flags));
  if (!place.is_detour && (!place.exists() || place.source_count < 2)) return;
  struct stat status{};
  check_call(fstatat(AT_FDCWD, place.real().as_path(), &status, flags & AT_SYMLINK_NOFOLLOW));
  place.merge_times(status);
  call.memory.write(call[buffer], bytes_of(status));
  call.answer = 0;
}

void read_link_through_view(Warden& warden, SystemCall& call, PathArguments where) {
  const Location place = locate_to_read(warden, call, where, LastLink::kKept);
  if (!place.exists() || !S_ISLNK(place.mode)) {
    if (place.is_detour) refuse(EINVAL);
    return;
  }
  const std::string target = link_target(real_path_of(place));
  const std::string_view shown = warden.editor.stores().layout().without_store(target);
  if (!place.is_detour && shown == target) return;
  const std::string_view fitting = shown.substr(0, call.integer(where.path + 2));
  call.memory.write(call[where.path + 1], fitting);
  call.answer = std::ssize(fitting);
}

void name_working_folder(Warden& warden, SystemCall& call) {
  const std::string real = link_target(call.entry_in_proc("cwd"));
  const Layout& layout = warden.editor.stores().layout();
  if (!layout.is_in_store(real) || real.ends_with(" (deleted)")) return;
  std::string name(layout.without_store(real));
  name.append(name.empty() ? "/" : "").append(1, '\0');
  if (name.size() > call[1]) refuse(ERANGE);
  call.memory.write(call[0], name);
  call.answer = std::ssize(name);
}

// As the kernel writes it: the older call has the type after the name, and the newer one before.
std::string folder_record(const FolderEntry& entry, long next_position, bool is_old_call) {
  constexpr std::size_t kHeadBytes = 18;
  const auto size = static_cast<std::uint16_t>((kHeadBytes + entry.name.size() + 2 + 7) / 8 * 8);
  std::string record;
  record.append(bytes_of(entry.inode)).append(bytes_of(next_position)).append(bytes_of(size));
  record.append(is_old_call ? 0 : 1, entry.type).append(entry.name).resize(size);
  if (is_old_call) record.back() = entry.type;
  return record;
}

// Returns the position of its first entry.
long begin_listing(Warden& warden, const Location& folder) {
  auto& listings = warden.listings;
  std::vector<FolderEntry> entries = warden.editor.stores().entries_of(folder);
  const ino_t inode = status_of(real_path_of(folder)).value().st_ino;
  entries.insert(entries.begin(), {{".", inode, DT_DIR}, {"..", inode, DT_DIR}});
  long first = listings.empty()
                   ? kFirstPosition
                   : listings.rbegin()->first + std::ssize(listings.rbegin()->second.entries);
  if (first + std::ssize(entries) >= kEndPosition) {
    listings.clear();
    first = kFirstPosition;
  }
  if (listings.size() == kMostListings) listings.erase(listings.begin());
  listings[first] = {name_of(folder), std::move(entries)};
  return first;
}

// The descriptor's own position says how far the listing has come, so the call becomes a seek.
void list_through_view(Warden& warden, SystemCall& call, bool is_old_call) {
  Stores& stores = warden.editor.stores();
  const std::string link = call.link_to_descriptor(call.integer(0));
  if (!stores.layout().has_other_writers && would_stand(stores.layout(), AT_FDCWD, link.c_str(), 0))
    return;
  const Location folder = stores.locate(call.thread, call.integer(0), ".", LastLink::kFollowed);
  if (!folder.is_folder() || (!folder.is_detour && folder.source_count == 1)) return;
  long position =
      to_int(field_in_proc(call.entry_in_proc(fmt::format("fdinfo/{}", call.integer(0))), "pos"))
          .value_or(-1);
  if (position == kEndPosition) {
    call.answer = 0;
    return;
  }
  if (position == 0) position = begin_listing(warden, folder);
  auto listing = warden.listings.upper_bound(position);
  // One that the kernel began before the folder was changed is the kernel's to finish.
  if (listing == warden.listings.begin() || (--listing)->second.folder != folder.name.view())
    return;
  const std::vector<FolderEntry>& entries = listing->second.entries;
  const long end = listing->first + std::ssize(entries);
  if (position >= end) return;
  std::string records;
  for (; position < end; ++position) {
    const std::string record =
        folder_record(entries[position - listing->first],
                      position + 1 < end ? position + 1 : kEndPosition, is_old_call);
    if (records.size() + record.size() > static_cast<unsigned>(call[2])) break;
    records += record;
  }
  if (records.empty()) refuse(EINVAL);
  call.memory.write(call[1], records);
  if (position == end) warden.listings.erase(listing);
  call.become(
      SYS_lseek,
      {call[0], static_cast<std::uint64_t>(position < end ? position : kEndPosition), SEEK_SET});
  call.answer = std::ssize(records);
}

// The words after "#!", as the kernel splits them.
std::vector<std::string> interpreter_words(const Location& program) {
  if (!program.exists() || !S_ISREG(program.mode) || program.is_open_file ||
      access(program.real().as_path(), X_OK) != 0)
    return {};
  const std::string start = start_of_file(real_path_of(program), 256);
  if (!start.starts_with("#!")) return {};
  const std::string line(trim(std::string_view(start).substr(2, start.find('\n') - 2)));
  const std::size_t space = line.find_first_of(" \t");
  if (space == std::string::npos)
    return line.empty() ? std::vector<std::string>{} : std::vector{line};
  return {line.substr(0, space), std::string(trim(line.substr(space)))};
}

// The kernel would look for a script's interpreter among the originals, and would tell it the
// script's path in the store. So we do that part.
void execute_through_view(Warden& warden, SystemCall& call, PathArguments where) {
  constexpr int kMostInterpreters = 4;
  std::vector<std::string> words{call.memory.read_path(call[where.path])};
  if (words.front().empty()) return;  // a descriptor
  Location program = locate_to_read(warden, call, where, LastLink::kFollowed);
  if (where.folder_fd(call) != AT_FDCWD) words.front() = name_of(program);
  bool is_detour = program.is_detour;
  for (int count = 0; count < kMostInterpreters; ++count) {
    const std::vector<std::string> interpreter = interpreter_words(program);
    if (interpreter.empty()) break;
    words.insert(words.begin(), interpreter.begin(), interpreter.end());
    program =
        warden.editor.stores().locate(call.thread, AT_FDCWD, words.front(), LastLink::kFollowed);
    is_detour |= program.is_detour;
  }
  if (!is_detour) return;
  if (!program.exists()) refuse(ENOENT);
  if (words.size() == 1) return call.set_path(where.path, real_path_of(program));

  std::string pointers;
  for (std::string& word : words) pointers += bytes_of(call.lend(word.append(1, '\0')));
  const std::string null(sizeof(std::uint64_t), '\0');
  for (std::uint64_t at = call[where.path + 1], count = 0; at != 0; at += null.size(), ++count) {
    const std::string pointer = call.memory.read(at, null.size());
    if (pointer == null) break;
    if (count > 0) pointers += pointer;
  }
  call.become(SYS_execve, {call.lend(real_path_of(program).append(1, '\0')),
                           call.lend(pointers + null), call[where.path + 2]});
}

CallRule plain_read(const char* name, PathArguments where,
                    LastLink last_link = LastLink::kFollowed) {
  return {
      name,
      [=](Warden& warden, SystemCall& call) { read_through_view(warden, call, where, last_link); },
      {{kLacksPass}}};
}

}  // namespace

void read_through_view(Warden& warden, SystemCall& call, PathArguments where, LastLink last_link) {
  if (is_plainly_untouched(warden, call, where, last_link)) return;
  const Location place = locate_to_read(warden, call, where, last_link);
  if (place.is_detour) call.set_path(where.path, real_path_of(place));
}

std::vector<CallRule> reading_calls() {
  // With that flag they stand for fstat, which is too frequent to wait.
  const auto by_name = [](int flags) {
    return std::vector<std::vector<ArgumentTest>>{
        {kLacksPass, {flags, ArgumentTest::kLacksBit, AT_EMPTY_PATH}}};
  };
  return {
      {"stat", [](auto& warden, auto& call) { stat_through_view(warden, call, {0}, 1, 0); }},
      {"lstat", [](auto& warden,
                   auto& call) { stat_through_view(warden, call, {0}, 1, AT_SYMLINK_NOFOLLOW); }},
      {"newfstatat",
       [](auto& warden, auto& call) {
         stat_through_view(warden, call, {1, 0}, 2, call.integer(3));
       },
       by_name(3)},
      {"statx",
       [](auto& warden, auto& call) {
         read_through_view(warden, call, {1, 0}, last_link_by(call.integer(2)));
       },
       by_name(2)},
      {"faccessat2",
       [](auto& warden, auto& call) {
         read_through_view(warden, call, {1, 0}, last_link_by(call.integer(3)));
       }},
      plain_read("access", {0}),
      plain_read("faccessat", {1, 0}),
      plain_read("chdir", {0}),
      plain_read("statfs", {0}),
      plain_read("getxattr", {0}),
      plain_read("listxattr", {0}),
      plain_read("lgetxattr", {0}, LastLink::kKept),
      plain_read("llistxattr", {0}, LastLink::kKept),
      plain_read("inotify_add_watch", {1}),
      {"readlink", [](auto& warden, auto& call) { read_link_through_view(warden, call, {0}); }},
      {"readlinkat",
       [](auto& warden, auto& call) { read_link_through_view(warden, call, {1, 0}); },
       {{kLacksPass}}},
      {"getcwd", name_working_folder, {{kLacksPass}}},
      {"getdents", [](auto& warden, auto& call) { list_through_view(warden, call, true); }},
      {"getdents64", [](auto& warden, auto& call) { list_through_view(warden, call, false); }},
      {"execve", [](auto& warden, auto& call) { execute_through_view(warden, call, {0}); }},
      {"execveat", [](auto& warden, auto& call) { execute_through_view(warden, call, {1, 0}); }},
  };
}

}  // namespace partune::launcher

// Which system calls wait for the tracer, and what it does with each.
#pragma once

#include <ctime>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "launcher/confine/system_call.h"
#include "launcher/confine/view_editor.h"
#include "launcher/process/proc_files.h"

namespace partune::launcher {

// What the tracer knows from call to call.
struct Warden {
  Location locate(SystemCall& call, PathArguments where, LastLink last_link) {
    return editor.stores().locate(call.thread, where.folder_fd(call),
                                  call.memory.read_path(call[where.path]), last_link);
  }

  struct Listing {
    std::string folder;
    std::vector<FolderEntry> entries;
  };

  ViewEditor editor;
  std::map<long, Listing> listings;  // being read, by the position of their first entry
  std::map<std::pair<dev_t, ino_t>, Descriptor> socket_folders;
  std::set<std::string> bound_paths;
  std::time_t started_unix_s = std::time(nullptr);
};

// A test of one argument, which the kernel makes.
struct ArgumentTest {
  enum Kind { kEquals, kDiffers, kHasBit, kLacksBit };
  int index = 0;
  Kind kind = kEquals;
  std::uint64_t value = 0;
};
inline constexpr ArgumentTest kLacksPass{kPassArgument, ArgumentTest::kDiffers, kDirectPass};

struct CallRule {
  const char* name;                                  // a call that this processor lacks is left out
  std::function<void(Warden&, SystemCall&)> handle;  // may throw std::system_error for the call
  std::vector<std::vector<ArgumentTest>> cases{{}};  // it applies if all the tests of one pass
  int error_number = 0;  // without a handler, the kernel answers so; 0 feigns success
};

// Each is in the file of its name.
std::vector<CallRule> reading_calls();
std::vector<CallRule> writing_calls();
std::vector<CallRule> socket_calls();
std::vector<CallRule> process_calls();

// Shared by them.
inline LastLink last_link_by(int flags) {
  return (flags & AT_SYMLINK_NOFOLLOW) != 0 ? LastLink::kKept : LastLink::kFollowed;
}
void read_through_view(Warden& warden, SystemCall& call, PathArguments where, LastLink last_link);
bool is_confined_process(pid_t process);

}  // namespace partune::launcher

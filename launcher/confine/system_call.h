// A system call that waits for the tracer, and what the tracer makes of it.
#pragma once

#include <fcntl.h>

#include <initializer_list>
#include <optional>
#include <string>

#include "launcher/confine/registers.h"

namespace partune::launcher {

// Left as it is, the call goes ahead.
struct SystemCall {
  static constexpr std::size_t kScratchBytes = 256 << 10;

  std::uint64_t operator[](int index) const { return given.argument(index); }
  int integer(int index) const { return static_cast<int>(given.argument(index)); }
  std::string entry_in_proc(std::string_view name) const {
    return "/proc/" + std::to_string(thread) + "/" + std::string(name);
  }
  std::string link_to_descriptor(int fd) const {
    return entry_in_proc(fd == AT_FDCWD ? "cwd" : "fd/" + std::to_string(fd));
  }

  void set(int index, std::uint64_t value) {
    if (!changed) changed = given;
    changed->set_argument(index, value);
  }
  void set_path(int index, std::string path) { set(index, lend(path.append(1, '\0'))); }
  void become(long number, std::initializer_list<std::uint64_t> arguments) {
    for (int index = 0; const std::uint64_t value : arguments) set(index++, value);
    changed->set_number(number);
  }

  // Returns where the thread will find the bytes.
  std::uint64_t lend(std::string_view bytes) {
    lent.resize((lent.size() + 7) / 8 * 8);
    const std::uint64_t address = scratch + lent.size();
    lent += bytes;
    return address;
  }

  pid_t thread = 0;
  Registers given;
  std::uint64_t scratch = 0;  // if the thread has none yet, it gets one and makes its call again
  Memory& memory;

  std::optional<Registers> changed;
  std::optional<long> answer;  // the thread gets it; an unchanged call is then not made at all
  std::string lent;
  std::string outside_listener;  // the address, if the call would connect to one
};

// Which arguments name a file.
struct PathArguments {
  int path = 0;
  int folder = -1;  // negative: the working folder

  int folder_fd(const SystemCall& call) const {
    return folder < 0 ? AT_FDCWD : call.integer(folder);
  }
};

}  // namespace partune::launcher

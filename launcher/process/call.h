// A program as it is started.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

#include "launcher/environment.h"

namespace partune::launcher {

struct Call {
  std::vector<std::string> words;
  Environment environment;
  std::filesystem::path folder;
  std::filesystem::path executable;  // of a running one, without links

  // Set if it started earlier, and is now about to connect to this socket of this machine, at which
  // no confined process listens.
  std::string outside_listener;
};

// A process that waits before its first instruction, or a thread that waits to connect.
struct Held {
  pid_t process = 0;
  std::string outside_listener;
};

Call call_of(const Held& held);  // empty if it has gone

}  // namespace partune::launcher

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
};

Call call_of(pid_t process);  // empty if it has gone

}  // namespace partune::launcher

// What programs that ended well have left running, and which of it they meant to leave.
#pragma once

#include <sys/types.h>

#include <set>
#include <string>
#include <vector>

namespace partune::launcher {

struct Leftover {
  pid_t pid = 0;
  bool is_detached = false;  // it left its program's group, ignores HUP, or its parent does either
  bool is_stuck = false;     // it has outlived SIGKILL
  std::string name;
};

// The living descendants of this process. Each program led a group, whose id is its own. Those
// that are still running never count as detached.
std::vector<Leftover> find_leftovers(const std::set<pid_t>& programs);

}  // namespace partune::launcher

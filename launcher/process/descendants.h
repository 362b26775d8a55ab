#pragma once

#include <sys/types.h>

#include <vector>

namespace partune::launcher {

struct Descendant {
  pid_t pid = 0;
  pid_t group = 0;
  bool zombie = false;
  pid_t parent = 0;
};

struct Activity {
  double cpu_s = 0;  // so far, with that of the children that they have waited for
  bool has_suspended = false;
};
Activity activity_of(const std::vector<pid_t>& processes);

// Every process below this one, according to /proc. Parents come before their children.
std::vector<Descendant> descendants_of(pid_t ancestor);

}  // namespace partune::launcher

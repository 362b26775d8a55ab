#pragma once

#include <sys/types.h>

#include <vector>

namespace partune::launcher {

struct Descendant {
  pid_t pid = 0;
  pid_t group = 0;
  bool zombie = false;
};

// Every process below this one, according to /proc.
std::vector<Descendant> descendants_of(pid_t ancestor);

}  // namespace partune::launcher

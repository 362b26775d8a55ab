// Keeps a shell that has forked where it is while its child gets going. Otherwise the lines after a
// launcher in the background would run before that launcher is seen.
#pragma once

#include <sys/types.h>

#include <map>
#include <set>
#include <vector>

#include "launcher/deadline.h"

namespace partune::launcher {

// The functions return the shells that may go on.
class HeldShells {
 public:
  bool empty() const { return by_child_.empty(); }

  bool hold(pid_t parent, pid_t child);  // false if the parent is no shell
  std::vector<pid_t> release_parent_of(pid_t child);

  // Once all others wait, perhaps for what a held shell is yet to start.
  std::vector<pid_t> release_if_quiet(const std::set<pid_t>& traced);
  std::vector<pid_t> release_all();

 private:
  std::map<pid_t, pid_t> by_child_;
  Deadline patience_{0};
};

}  // namespace partune::launcher

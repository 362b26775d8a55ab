// The keeper: a process between us and our programs, which adopts their orphans and so can always
// find and end them all. It does that at once when its channel to us closes, as on our own death.
#pragma once

#include <span>

#include "launcher/process/spawn.h"

namespace partune::launcher {

struct KeeperOrder {
  int signal = 0;  // for the programs; 0 means stop
  double grace_s = 0;
};

struct KeeperReport {
  std::size_t program = 0;
  pid_t started_pid = 0;  // 0 in the report of an exit
  int code = 0;           // negative: a signal
  bool after_stop = false;
};

// The life of a process just forked with all signals blocked. It exits when nothing is left to
// keep.
[[noreturn]] void run_keeper(int channel, std::span<const Program> programs,
                             double leftover_grace_s);

}  // namespace partune::launcher

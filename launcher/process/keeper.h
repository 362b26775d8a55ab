// The keeper: a process between us and our programs, which adopts their orphans and so can always
// find and end them all. It does that at once when its channel to us closes, as on our own death.
#pragma once

#include <array>
#include <span>

#include "launcher/process/spawn.h"
#include "launcher/process/tracing.h"

namespace partune::launcher {

// If texts follow, each with a zero byte, the held process starts that program instead: a path,
// then `word_count` words, then the variables.
struct KeeperOrder {
  int signal = 0;  // for the programs; 0 means stop
  double grace_s = 0;
  bool is_for_groups = false;  // the signal also reaches what the programs have started
  pid_t held_pid = 0;          // if set, the order is only that this process goes on
  std::size_t word_count = 0;
  bool ends_trace = false;       // of the whole tree, and not only of that program
  bool spares_detached = false;  // the stop is Job::wind_down()
};

struct KeeperReport {
  std::size_t program = 0;
  pid_t started_pid = 0;  // 0 in the report of an exit
  int code = 0;           // negative: a signal
  bool after_stop = false;
  pid_t held_pid = 0;  // if set, the report is only that this process is held
  char outside_listener[112] = {};
  pid_t leftover_pid = 0;  // if set, the report is only of this Leftover
  bool is_detached = false;
  bool is_stuck = false;
  std::array<char, 16> name{};  // ends in a zero byte
};

// As leftover_grace_s: what the programs leave behind is never stopped by itself.
inline constexpr double kAwaitLeftovers = -1;

// Returns the keeper, which exits when nothing is left to keep, or when what is left has outlived
// SIGKILL for `kill_wait_s`. Throws std::system_error.
pid_t start_keeper(int channel, std::span<const Program> programs, double leftover_grace_s,
                   const Tracing& tracing, double kill_wait_s);

}  // namespace partune::launcher

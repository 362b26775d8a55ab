// Asking a small tool a question.
#pragma once

#include <optional>
#include <string>

#include "launcher/process/descriptor.h"
#include "launcher/process/spawn.h"

namespace partune::launcher {

struct Captured {
  int code = 0;        // negative: ended by that signal
  std::string output;  // stdout and stderr together, up to 16 MiB
};

// Runs the program to its end. Nothing if it had to be killed, at the time limit or on `cancelled`.
std::optional<Captured> capture(Program program, double time_limit_s,
                                const Event& cancelled = Event());

}  // namespace partune::launcher

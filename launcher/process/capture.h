// Asking a small tool a question.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "launcher/process/descriptor.h"
#include "launcher/process/spawn.h"

namespace partune::launcher {

inline constexpr double kSlowAnswerS = 5;

struct Captured {
  int code = 0;        // negative: ended by that signal
  std::string output;  // stdout and stderr together, up to 16 MiB
};

// Runs the program to its end. Nothing if it had to be killed, at the time limit or on `cancelled`.
// `when_slow` is called once if it is still running after kSlowAnswerS.
std::optional<Captured> capture(Program program, double time_limit_s,
                                const Event& cancelled = Event(),
                                std::function<void()> when_slow = {});

}  // namespace partune::launcher

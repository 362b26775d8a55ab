// Runs a command up to the moment at which it starts a certain program.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "launcher/process/call.h"
#include "launcher/process/signals.h"

namespace partune::launcher {

class FileView;

struct Watched {
  std::optional<Call> call;  // the one that was wanted
  int exit_code = 0;         // of the command, if it ended without it or went on

  // Of the call that run_until stopped at; see surroundings.h.
  std::vector<std::string> wrapper;
  bool has_own_input = false;
  std::vector<Call> left_in_background;
};

// Shows `is_wanted` every program that the command or a descendant starts. At the first that it
// wants, all are killed, so neither that program nor the rest of the command runs. The command
// writes to our stderr, and is confined to the view if there is one. If there is none and tracing
// is forbidden, programs are seen a few milliseconds after they have started.
Watched run_until(const Call& command, const FileView* view,
                  const std::function<bool(const Call&)>& is_wanted);

struct Replacement {
  Call call;                // its first word is a path, if it is another than before
  bool ends_watch = false;  // the rest of the command then runs untraced
};

// Runs the command to its end, unconfined and with our own output, and passes signals on. A program
// for which `replace` returns something gives way to that, and what it starts is not watched. What
// the command leaves in the background is waited for. Needs tracing.
Watched run_replacing(const Call& command, SignalQueue& signals, double stop_grace_s,
                      const std::function<std::optional<Replacement>(const Call&)>& replace);

}  // namespace partune::launcher

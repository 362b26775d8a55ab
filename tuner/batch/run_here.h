// Runs a sweep's script on this machine.
#pragma once

#include "launcher/process/signals.h"
#include "tuner/batch/script.h"

namespace partune::tuner {

// A file that asks the batch running in this folder to stop, from whichever machine.
inline std::filesystem::path cancel_request(const std::filesystem::path& batch_folder) {
  return batch_folder / ".batch_cancel";
}

// Copies the sweep's output to its log and to stderr. Passes a signal on, and returns it; a request
// to cancel counts as TERM. The sweep does not outlive this process.
std::optional<int> run_here(const BatchSweepFiles& files, Engine engine,
                            launcher::SignalQueue& signals);

}  // namespace partune::tuner

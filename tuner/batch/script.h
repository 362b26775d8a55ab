// The shell script of one sweep of a batch: writing it for this machine, Slurm or a pod, and
// running it here.
#pragma once

#include <string>
#include <vector>

#include "launcher/process/signals.h"
#include "tuner/batch/batch.h"

namespace partune::tuner {

enum class Engine {
  kHere,
  kSimulated,  // here, with this machine's workers posing as nodes
  kSrun,       // in the allocation that we are in
  kSbatch,
  kKubernetes,
};

inline bool submits_jobs(Engine engine) {
  return engine == Engine::kSbatch || engine == Engine::kKubernetes;
}

struct ScriptOptions {
  Engine engine = Engine::kHere;
  std::string job_name;  // under max_jobs, jobs of one name run one after another
  bool allow_changes = false;
};

// The words of `partune launch` or `partune tune` up to the user's, for a sweep whose tuner file is
// at that path.
std::vector<std::string> launch_words(const BatchSweep& sweep,
                                      const std::filesystem::path& tuner_file, Engine engine);

// What tells the launcher in a sweep's command, or its shell script, where the other nodes are. The
// endpoint is HOST:PORT.
std::map<std::string, std::string> placement_variables(int nodes, const std::string& first_node);

std::string write_script(const Batch& batch, const BatchSweep& sweep, const ScriptOptions& options);

// A file that asks the batch running in this folder to stop, from whichever machine.
inline std::filesystem::path cancel_request(const std::filesystem::path& batch_folder) {
  return batch_folder / ".batch_cancel";
}

// Copies the sweep's output to its log and to stderr. Passes a signal on, and returns it; a request
// to cancel counts as TERM. The sweep does not outlive this process.
std::optional<int> run_here(const BatchSweepFiles& files, Engine engine,
                            launcher::SignalQueue& signals);

}  // namespace partune::tuner

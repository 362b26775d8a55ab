// The shell script that runs one sweep of a batch, here or as a Slurm job.
#pragma once

#include <string>
#include <vector>

#include "tuner/batch/batch.h"

namespace partune::tuner {

enum class Engine {
  kHere,
  kSimulated,  // here, with this machine's workers posing as nodes
  kSrun,       // in the allocation that we are in
  kSbatch,
};

struct ScriptOptions {
  Engine engine = Engine::kHere;
  std::string job_name;  // under max_jobs, jobs of one name run one after another
  bool allow_changes = false;
};

// The words of `partune launch` up to the script, for a sweep whose tuner file is at that path.
std::vector<std::string> launch_words(const BatchSweep& sweep,
                                      const std::filesystem::path& tuner_file, Engine engine);

std::string write_script(const Batch& batch, const BatchSweep& sweep, const ScriptOptions& options);

}  // namespace partune::tuner

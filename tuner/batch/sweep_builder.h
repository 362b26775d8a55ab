// One variation -> one sweep.
#pragma once

#include "tuner/batch/batch.h"
#include "tuner/batch/variations.h"

namespace partune::tuner {

// The keys that a batch file has at its top and that a variation may change. Any other key of a
// variation is the tuner file's.
inline constexpr std::string_view kSweepKeys[] = {
    "tuner", "tune", "command", "args", "nodes", "launch", "env", "setup", "slurm", "kubernetes"};

// `common` is what the file says of every sweep. Adds to the batch's warnings. Throws InputError.
BatchSweep build_sweep(const std::vector<Change>& common, const Variation& variation, Batch& batch);

}  // namespace partune::tuner

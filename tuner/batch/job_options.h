// The entries of a batch file's "launch", "env" and "slurm". Null takes one back.
#pragma once

#include <functional>

#include "tuner/batch/batch.h"
#include "tuner/batch/variations.h"

namespace partune::tuner {

using Fill = std::function<std::string(const std::string&)>;  // in a text's placeholders

// All throw InputError.
void set_launch_flag(const Change& entry, const Fill& fill, BatchSweep& sweep);
void set_variable(const Change& entry, const Fill& fill, BatchSweep& sweep);
void set_slurm_option(const Change& entry, const Fill& fill, BatchSweep& sweep);

}  // namespace partune::tuner

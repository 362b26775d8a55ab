// A sweep from its command line to the launch of its winner.
#pragma once

#include "launcher/options.h"
#include "tuner/sweep/loop.h"
#include "tuner/sweep/sweep.h"

namespace partune::tuner {

// On every node of the job. Returns the exit code. The listeners join the console and the files.
int run_sweep(Sweep& sweep);

}  // namespace partune::tuner

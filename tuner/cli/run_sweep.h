// A sweep from its command line to the launch of its winner.
#pragma once

#include "launcher/options.h"
#include "tuner/report/report.h"
#include "tuner/sweep/loop.h"
#include "tuner/sweep/sweep.h"

namespace partune::tuner {

// On every node of the job. Returns the exit code. The listeners join the console and the files.
int run_sweep(Sweep& sweep);

// The same for a sweep that searches nothing, and runs the user's own settings while `repeats`
// says so. The deciding node then calls `conclude` for every node's exit code and last words.
using RepeatRule = std::function<bool(const Report&)>;
int run_own_settings(Sweep& sweep, const RepeatRule& repeats,
                     const std::function<std::pair<int, std::string>(const Report&)>& conclude);

}  // namespace partune::tuner

// The deciding node's work: open the record, search, announce the winner and launch it.
#pragma once

#include "tuner/sweep/argument_writer.h"
#include "tuner/sweep/prepared_sweep.h"
#include "tuner/sweep/sweep_files.h"
#include "tuner/sweep/tune.h"

namespace partune::tuner {

class Leader;

// The caller holds the SweepLock. `leader` is null on one machine; otherwise the other nodes have
// been dismissed by the time this returns, but not if it throws. Returns the exit code.
int run_tuning(const TuneRequest& request, PreparedSweep& sweep, const SweepFiles& files,
               ArgumentWriter& arguments, Leader* leader);

}  // namespace partune::tuner

// A node that does not decide: it runs what the leader assigns and reports what it sees.
#pragma once

#include "search/strategy/strategy.h"
#include "tuner/sweep/job_setup.h"
#include "tuner/sweep/nodes/crew.h"

namespace partune::tuner {

// Until the sweep is over, the final run included. Returns the exit code.
int follow(Crew& crew, const JobSetup& setup, const search::Problem& problem);

}  // namespace partune::tuner

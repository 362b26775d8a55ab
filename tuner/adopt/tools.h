// Tools such as `swift sft` and `llamafactory-cli train`, which start the job's workers themselves.
#pragma once

#include "tuner/adopt/job_command.h"

namespace partune::tuner {

// Such a tool is the job itself, and starts nothing that it could be stopped at.
bool trains_in_own_process(const launcher::Call& tool);

// LLaMA-Factory may count fewer devices than we do, and would then train while we wait for its
// launcher. This variable prevents that, and has a value by which it is known as ours.
void ask_for_launcher(launcher::Environment& environment);
void stop_asking_for_launcher(launcher::Environment& environment);

// Whether this call of Python, which the tool has started, is one of the job's workers.
bool is_worker_of(const launcher::Call& tool, const launcher::Call& call);

// The job that the tool has started with that call. The user's line stays the tool's.
JobCommand take_apart_under(const launcher::Call& tool, launcher::Call call);

}  // namespace partune::tuner

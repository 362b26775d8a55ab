// What the environment has to say about a launch.
#pragma once

#include "launcher/options.h"
#include "launcher/settings.h"

namespace partune::launcher {

// Set for every worker, so that a launch from inside one knows whose variables it sees.
constexpr char kWorkerMark[] = "PARTUNE_WORKER";

// Inside a worker, removes what describes the outer job.
void forget_outer_job(Environment& environment);

// Removes the proxies, and returns them under the names that Paddle keeps them by.
Environment move_proxies(Environment& environment);

// The flag or variable in which Paddle's launcher would find a master. Empty if there is none.
std::string source_of_master(const Settings& settings, const Environment& environment);

// Lets Paddle's variables override their flags. The legacy launcher heeds almost none.
void apply_overrides(Settings& settings, const Environment& environment, bool legacy);

// Lets Paddle's variables say where the other nodes are. Returns whether PaddleCloud's list of
// nodes is to be used, which only the legacy launcher does.
bool apply_platform(Settings& settings, const Environment& environment, bool legacy, Mode mode);

}  // namespace partune::launcher

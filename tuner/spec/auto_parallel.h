// What a sweep takes from the file that --auto_parallel_config names.
#pragma once

#include <filesystem>

#include "tuner/spec/spec.h"

namespace partune::tuner {

// Whether it has model_cfg and run_cmd, and so is a tuner file too. Throws InputError.
bool describes_a_sweep(const std::filesystem::path& config);

// Takes the hardware from its `cluster` object, or from the topology file that cluster.path names,
// where the tuner file is silent. Throws InputError.
void add_cluster_of(const std::filesystem::path& config, Spec& spec);

}  // namespace partune::tuner

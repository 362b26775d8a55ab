// The candidates of dp_estimation: single replicas of the layouts of a larger cluster.
#pragma once

#include <optional>

#include "tuner/spec/problem.h"

namespace partune::tuner {

// A trial takes the first devices of the first nodes.
struct Footprint {
  int nodes = 1;
  int devices_per_node = 1;
};

// The fewest nodes that share the GPUs equally; nothing if the cluster has no such part.
std::optional<Footprint> footprint_on(const Footprint& cluster, int gpus);

// The cluster, cut down to the trial's footprint if it has one there.
search::Hardware part_for(search::Hardware cluster, const search::Config& trial);

// The cluster to extrapolate to: the same nodes, in another number. Throws InputError.
search::Hardware target_cluster(const Spec& spec, search::Hardware real);

// The sweep that the target would run, with every replica counted as sharding.
Spec target_spec(Spec spec);

// Replaces the candidates of that sweep by one replica of each that fits the real cluster.
void keep_replicas(const Spec& spec, const search::Hardware& real, Plan& plan);

// Appends the trials that measure sharding_overlap: each replica as often as it fits, without
// overlap and with it.
void add_overlap_pairs(const Spec& spec, Plan& plan);

search::Config replica_of(const search::Config& config);  // also of a paired trial

}  // namespace partune::tuner

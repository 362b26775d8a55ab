#include "tuner/spec/replicas.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "search/space/rules.h"
#include "tuner/input_error.h"
#include "tuner/spec/batch_rule.h"

namespace partune::tuner {
namespace {

using search::Config;
using search::Dim;

bool fits(const search::Hardware& real, int gpus) {
  return footprint_on({real.nodes, real.gpus_per_node}, gpus).has_value();
}

std::optional<std::string> why_not(const Config& replica, const search::Hardware& real) {
  if (!fits(real, replica.gpu_count())) return std::string(search::kReplicaTooLarge);
  if (replica[Dim::kCp] % replica[Dim::kEp] != 0) return std::string(search::kExpertsSpanReplicas);
  return std::nullopt;
}

// No more than the target has, since overlap is measured for its sake.
int most_replicas(const Config& replica, const search::Hardware& real, int target_gpus) {
  int count = std::min(real.gpu_count(), target_gpus) / replica.gpu_count();
  while (count > 1 && !fits(real, count * replica.gpu_count())) --count;
  return count;
}

}  // namespace

std::optional<Footprint> footprint_on(const Footprint& cluster, int gpus) {
  for (int nodes = 1; nodes <= cluster.nodes; ++nodes) {
    if (gpus % nodes == 0 && gpus / nodes <= cluster.devices_per_node) {
      return Footprint{nodes, gpus / nodes};
    }
  }
  return std::nullopt;
}

search::Hardware part_for(search::Hardware cluster, const Config& trial) {
  if (const auto part = footprint_on({cluster.nodes, cluster.gpus_per_node}, trial.gpu_count())) {
    cluster.nodes = part->nodes;
    cluster.gpus_per_node = part->devices_per_node;
  }
  return cluster;
}

search::Hardware target_cluster(const Spec& spec, search::Hardware real) {
  const int gpus = spec.dp_estimation->estimated_num_gpus;
  real.gpus_per_node = std::min(real.gpus_per_node, gpus);
  if (gpus % real.gpus_per_node != 0) {
    throw InputError(fmt::format(
        "{}: search_algo.estimated_num_gpus is {}, which is not a whole number of these nodes; "
        "make it a multiple of {}",
        spec.path.string(), gpus, real.gpus_per_node));
  }
  real.nodes = gpus / real.gpus_per_node;
  return real;
}

Spec target_spec(Spec spec) {
  using Kind = search::Choice::Kind;
  search::Choice& sharding = spec.space[Dim::kSharding];
  if (sharding.kind == Kind::kAbsent) sharding.kind = Kind::kAuto;
  spec.space[Dim::kDp] = {};
  return spec;
}

Config replica_of(const Config& config) {
  Config replica;
  for (const search::Setting& setting : config.settings()) {
    if (setting.name != kOverlapDimension) replica.set(setting.name, setting.value);
  }
  return replica.set(Dim::kDp, 1).set(Dim::kSharding, 1).set(Dim::kStage, 1);
}

void keep_replicas(const Spec& spec, const search::Hardware& real, Plan& plan) {
  std::vector<Config> replicas;
  std::unordered_set<std::string> seen;
  for (const Config& target : plan.problem.candidates) {
    Config replica = replica_of(target);
    if (!seen.insert(replica.identity()).second) {
      ++plan.ruled_out[std::string(search::kRepeatedStage)];
    } else if (const auto rule = why_not(replica, real)) {
      ++plan.ruled_out[*rule];
      plan.dropped.push_back({std::move(replica), *rule, search::describe_rule(*rule, spec.space)});
    } else {
      replicas.push_back(std::move(replica));
    }
  }
  plan.problem.candidates = std::move(replicas);
  plan.problem.reprieved.clear();
  plan.problem.hardware = real;
}

void add_overlap_pairs(const Spec& spec, Plan& plan) {
  const search::Hardware& real = plan.problem.hardware;
  const BatchRule batches(spec);
  std::vector<Config>& candidates = plan.problem.candidates;
  for (std::size_t index = 0, replicas = candidates.size(); index < replicas; ++index) {
    Config overlapped = candidates[index];
    overlapped.set(Dim::kSharding,
                   most_replicas(overlapped, real, spec.dp_estimation->estimated_num_gpus));
    overlapped.set(kOverlapDimension, true);
    const search::ModelShape model = batches.model_for(overlapped);
    const auto applies = [&](const Edit& edit) {
      return edit.when->holds({overlapped, model, real});
    };
    // Without settings for this case, the two trials would be one and the same.
    if (std::ranges::none_of(spec.run_cmd.sharding_overlap, applies)) continue;
    candidates.push_back(Config(overlapped).set(kOverlapDimension, false));
    candidates.push_back(std::move(overlapped));
  }
}

}  // namespace partune::tuner

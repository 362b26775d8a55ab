// dp_estimation: measures one replica of each layout of a larger cluster.
#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "search/space/rules.h"
#include "search/strategy/grid.h"
#include "tuner/plan/plan.h"
#include "tuner/plan/sweep_kind.h"
#include "tuner/text/errors.h"

namespace partune::tuner {
namespace {

using search::Config;
using search::Decision;
using search::Dim;
using search::Outcome;

// The fewest nodes that share the GPUs equally; nothing if the cluster has no such part.
std::optional<search::Hardware> part_with(search::Hardware cluster, int gpus) {
  for (int nodes = 1; nodes <= cluster.nodes; ++nodes) {
    if (gpus % nodes != 0 || gpus / nodes > cluster.gpus_per_node) continue;
    cluster.nodes = nodes;
    cluster.gpus_per_node = gpus / nodes;
    return cluster;
  }
  return std::nullopt;
}

std::optional<std::string> why_not(const Config& replica, const search::Hardware& real) {
  if (!part_with(real, replica.gpu_count())) return std::string(search::kReplicaTooLarge);
  if (replica[Dim::kCp] * replica[Dim::kMp] % (replica[Dim::kEp] * replica[Dim::kEtp]) != 0) {
    return std::string(search::kExpertsSpanReplicas);
  }
  return std::nullopt;
}

// No more than the target has, since overlap is measured for its sake.
int most_replicas(const Config& replica, const search::Hardware& real, int target_gpus) {
  int count = std::min(real.gpu_count(), target_gpus) / replica.gpu_count();
  while (count > 1 && !part_with(real, count * replica.gpu_count())) --count;
  return count;
}

// The cluster to extrapolate to: the same nodes, in another number.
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

// The sweep that the target would run, with every replica counted as sharding.
Spec target_spec(Spec spec) {
  using Kind = search::Choice::Kind;
  search::Choice& sharding = spec.space[Dim::kSharding];
  if (sharding.kind == Kind::kAbsent) sharding.kind = Kind::kAuto;
  spec.space[Dim::kDp] = {};
  return spec;
}

// Replaces the candidates of that sweep by one replica of each that fits the real cluster.
void keep_replicas(const Spec& spec, const search::Hardware& real, Plan& plan) {
  std::vector<Config> replicas;
  std::unordered_set<std::string> seen;
  for (const Config& target : plan.problem.candidates) {
    Config replica = replica_of(target);
    if (!seen.insert(replica.identity()).second) {
      ++plan.ruled_out[std::string(search::kRepeatedStage)];
    } else if (const auto rule = why_not(replica, real)) {
      plan.drop({std::move(replica), *rule, search::describe_rule(*rule, spec.space)});
    } else {
      replicas.push_back(std::move(replica));
    }
  }
  plan.problem.candidates = std::move(replicas);
  plan.problem.long_shots.clear();
  plan.problem.hardware = real;
}

// Appends the trials that measure sharding_overlap: each replica as often as it fits, without
// overlap and with it.
void add_overlap_pairs(const Spec& spec, Plan& plan) {
  const search::Hardware& real = plan.problem.hardware;
  std::vector<Config>& candidates = plan.problem.candidates;
  for (std::size_t index = 0, replicas = candidates.size(); index < replicas; ++index) {
    Config overlapped = candidates[index];
    overlapped.set(Dim::kSharding,
                   most_replicas(overlapped, real, spec.dp_estimation->estimated_num_gpus));
    overlapped.set(kOverlapDimension, true);
    const search::ModelShape model = dp_estimation().model_for(spec, overlapped);
    const auto applies = [&](const EditRule& edit) {
      return edit.when->holds({overlapped, model, real});
    };
    // Without settings for this case, the two trials would be one and the same.
    if (std::ranges::none_of(spec.run_cmd.sharding_overlap, applies)) continue;
    candidates.push_back(Config(overlapped).set(kOverlapDimension, false));
    candidates.push_back(std::move(overlapped));
  }
}

// A grid over the replicas, and then the pairs of those that worked.
class ReplicaGrid : public search::Strategy {
 public:
  explicit ReplicaGrid(search::Problem problem) : replicas_(std::move(problem)) {
    std::ranges::copy_if(replicas_.candidates, std::back_inserter(pairs_), is_paired);
    std::erase_if(replicas_.candidates, is_paired);
    grid_ = search::make_grid(replicas_);
  }

  Decision next(const search::History& history, const search::Budget& budget) override {
    Decision decision = grid_->next(history, budget);
    if (decision.action == Decision::Action::kStop) propose_pair(history, decision);
    if (decision.action == Decision::Action::kRun)
      decision.trials_left += std::ssize(pairs_) - visited_;
    return decision;
  }

 private:
  void propose_pair(const search::History& history, Decision& decision) {
    tried_.update(history);
    for (; visited_ < std::ssize(pairs_); ++visited_) {
      const Config& paired = pairs_[visited_];
      if (tried_.find(paired.identity())) continue;
      const search::Observation* replica = tried_.find(replica_of(paired).identity());
      if (replica == nullptr || !replica->result || replica->result->outcome != Outcome::kOk) {
        decision.ruled_out.push_back(
            {paired, "H5", "its single replica gave no metric, or never ran"});
        continue;
      }
      decision.action = Decision::Action::kRun;
      decision.config = paired;
      decision.reason = "one of a pair that measures sharding_overlap";
      return;
    }
  }

  search::Problem replicas_;
  std::vector<Config> pairs_;
  search::TrialIndex tried_;
  std::unique_ptr<search::Strategy> grid_;
  std::ptrdiff_t visited_ = 0;  // of the pairs
};

class ReplicaSearch : public SweepKind {
 public:
  void list_candidates(const Spec& spec, Plan& plan) const override {
    const search::Hardware real = plan.problem.hardware;
    plan.problem.hardware = target_cluster(spec, real);
    list_layouts(target_spec(spec), plan);
    keep_replicas(spec, real, plan);
    apply_estimator(spec, plan);
    add_overlap_pairs(spec, plan);
  }

  std::unique_ptr<search::Strategy> make_strategy(const search::Problem& problem) const override {
    return std::make_unique<ReplicaGrid>(problem);
  }

  std::string describe_batch(const Spec& spec) const override {
    return fmt::format("{} on {} GPUs (dp_estimation)", SweepKind::describe_batch(spec),
                       spec.dp_estimation->estimated_num_gpus);
  }

  // The share of the target's batch that falls to the trial's GPUs.
  std::optional<std::int64_t> own_batch(const Spec& spec, const Config& config) const override {
    return spec.model.global_batch_size * config.gpu_count() /
           spec.dp_estimation->estimated_num_gpus;
  }

  search::Hardware footprint(search::Hardware cluster, const Config& config) const override {
    return part_with(cluster, config.gpu_count()).value_or(cluster);
  }

  bool competes(const Config& config) const override { return !is_paired(config); }

  std::optional<std::string> reason_not_to_launch() const override {
    return "dp_estimation tunes for another cluster";
  }

  Difference between_trials() const override { return Difference::kBatchAndSize; }

  // Paddle then skips the optimizer, whose state the target would shard over its replicas.
  storage::Facts variables(const Config& config) const override {
    return {{"FLAGS_shard_bypass_dygraph_optimizer", config[Dim::kSharding] == 1 ? "1" : "0"}};
  }

  std::string step_time_label(const Spec& spec) const override {
    return spec.dp_estimation->step_time_label;
  }

  std::optional<Extrapolation> extrapolate(
      const Spec& spec, const storage::Run& run,
      const std::vector<storage::Trial>& trials) const override {
    return Extrapolation(*spec.dp_estimation, run, trials);
  }
};

}  // namespace

const SweepKind& dp_estimation() {
  static const ReplicaSearch kind;
  return kind;
}

}  // namespace partune::tuner

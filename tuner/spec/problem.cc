#include "tuner/spec/problem.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "search/space/rules.h"
#include "tuner/input_error.h"
#include "tuner/spec/batch_ladder.h"
#include "tuner/spec/estimator.h"
#include "tuner/spec/gpu_table.h"
#include "tuner/spec/keys.h"
#include "tuner/spec/listed_configs.h"
#include "tuner/spec/replicas.h"

namespace partune::tuner {
namespace {

using search::Config;
using RuleCounts = std::map<std::string, std::int64_t>;

// One line per rule. S1 rejects most products of degrees in any search, so it comes last.
std::string explain_rules(const RuleCounts& counts, const search::SpaceSpec& space) {
  std::string lines;
  std::string last;
  for (const auto& [rule, count] : counts) {
    if (search::removes_repeats(rule)) continue;
    (rule == search::kUsesEveryGpu ? last : lines) +=
        fmt::format("\n  {} removed {}: {}", rule, count, search::describe_rule(rule, space));
  }
  return lines + last;
}

// Lists the space again with only this value, to see which rules remove it.
std::optional<std::string> explain_unused(const Spec& spec, const search::Hardware& hardware,
                                          const search::Dimension& row, int value) {
  search::SpaceSpec narrowed = spec.space;
  narrowed[row.dim].listed = {value};
  const search::Space space = search::build_space(narrowed, spec.model, hardware);
  if (!space.candidates.empty())
    return std::nullopt;  // a candidate that trains alike stands for it
  return fmt::format("{}: {} lists {}, but no candidate on {} GPUs can have it:{}",
                     spec.path.string(), row.key, search::to_text(search::decode(row.dim, value)),
                     hardware.gpu_count(), explain_rules(space.ruled_out, narrowed));
}

void warn_of_unused_values(const Spec& spec, Plan& plan) {
  constexpr std::size_t kMostWarnings = 20;  // each costs a listing
  for (const search::Dimension& row : search::dimensions()) {
    const std::vector<int>& listed = spec.space[row.dim].listed;
    std::set<int> unused(listed.begin(), listed.end());
    for (const Config& config : plan.problem.candidates) unused.erase(config[row.dim]);
    for (const int value : unused) {
      if (plan.warnings.size() >= kMostWarnings) return;
      if (auto warning = explain_unused(spec, plan.problem.hardware, row, value)) {
        plan.warnings.push_back(std::move(*warning));
      }
    }
  }
}

void list_grid(const Spec& spec, Plan& plan) try {
  search::Space space = search::build_space(spec.space, spec.model, plan.problem.hardware);
  plan.problem.candidates = std::move(space.candidates);
  plan.problem.reprieved = std::move(space.reprieved);
  plan.ruled_out = std::move(space.ruled_out);
  if (!plan.problem.candidates.empty()) warn_of_unused_values(spec, plan);
} catch (const std::length_error& error) {
  throw InputError(fmt::format("{}: {}, which is the limit; list fewer values or dimensions",
                               spec.path.string(), error.what()));
}

void list_candidates(const Spec& spec, Plan& plan) {
  plan.problem.model = spec.model;
  (spec.configs_csv ? list_configs_csv : list_grid)(spec, plan);
}

void list_ladder(const Spec& spec, Plan& plan) {
  const std::size_t warning_count = plan.warnings.size();
  list_candidates(layouts_spec(spec, plan.problem.hardware), plan);
  plan.warnings.resize(warning_count);  // the main sweep gives those that hold for its batch
  plan.problem.model = spec.model;
  keep_ladder(spec, plan);
}

void list_replicas(const Spec& spec, Plan& plan) {
  const search::Hardware real = plan.problem.hardware;
  plan.problem.hardware = target_cluster(spec, real);
  list_candidates(target_spec(spec), plan);
  keep_replicas(spec, real, plan);
}

}  // namespace

Plan make_plan(const Spec& spec, const search::Hardware& found) {
  Plan plan{.problem = {.hardware = overlaid(found, spec.cluster),
                        .goal = spec.goal,
                        .options = spec.search}};
  const bool is_listed = fill_from_gpu_table(plan.problem.hardware);
  if (!is_listed && !spec.cluster.gpu_model.empty() && spec.cluster.peak_tflops == 0) {
    plan.warnings.push_back(fmt::format(
        "{}: cluster.gpu_model \"{}\" is not in the table of accelerators; give gpu_memory and "
        "peak_tflops for better first predictions",
        spec.path.string(), spec.cluster.gpu_model));
  }
  if (spec.awaits_batch()) {
    list_ladder(spec, plan);
  } else if (spec.runs_replicas()) {
    list_replicas(spec, plan);
  } else {
    list_candidates(spec, plan);
  }
  if (spec.estimator && spec.search.algorithm != "customize")
    apply_estimator(*spec.estimator, plan);
  if (spec.runs_replicas()) add_overlap_pairs(spec, plan);
  return plan;
}

std::string describe_batch(const Spec& spec) {
  if (spec.awaits_batch()) return "global batch to be found (gbs)";
  std::string batch = fmt::format("global batch {}", spec.model.global_batch_size);
  if (!spec.runs_replicas()) return batch;
  return fmt::format("{} on {} GPUs (dp_estimation)", batch,
                     spec.dp_estimation->estimated_num_gpus);
}

std::vector<search::RuledOut> list_ruled_out(const Spec& spec, const Plan& plan,
                                             std::size_t limit) {
  const std::size_t dropped = std::min(limit, plan.dropped.size());
  std::vector<search::RuledOut> list;
  if (!spec.configs_csv && !spec.awaits_batch() && !spec.runs_replicas()) {
    list = search::list_ruled_out(spec.space, spec.model, plan.problem.hardware, limit - dropped);
  }
  list.insert(list.end(), plan.dropped.begin(), plan.dropped.begin() + dropped);
  return list;
}

std::string explain_no_candidates(const Spec& spec, const Plan& plan) {
  const search::Hardware& hardware = plan.problem.hardware;
  const std::string rules = explain_rules(plan.ruled_out, spec.space);
  return fmt::format("{}: no candidate is left for {} GPUs on {} node{}, {}:{}", spec.path.string(),
                     hardware.gpu_count(), hardware.nodes, hardware.nodes == 1 ? "" : "s",
                     describe_batch(spec),
                     rules.empty() ? " a min-max range holds no value that fits" : rules);
}

void require_candidates(const Spec& spec, const Plan& plan) {
  if (plan.problem.candidates.empty()) throw InputError(explain_no_candidates(spec, plan));
}

}  // namespace partune::tuner

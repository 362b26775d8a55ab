#include "tuner/sweep/job_setup.h"

#include <fmt/core.h>

#include "tuner/spec/batch_rule.h"
#include "tuner/spec/replicas.h"

namespace partune::tuner {

namespace fs = std::filesystem;

namespace {

Footprint footprint_of(const search::Config& replica, const Allocation& allocation) {
  const launcher::JobShape& shape = allocation.shape();
  return footprint_on({shape.nodes, shape.devices_per_node}, replica.gpu_count()).value();
}

}  // namespace

std::vector<std::string> JobSetup::program() const {
  return launcher::node_worker(allocation.options(), 0, [](int) { return launcher::NodeCommand{}; })
      .argv;
}

fs::path JobSetup::best_cfg_dir() const {
  return fs::absolute(spec.best_cfg_dir.value_or(folder / "best_cfg"));
}

RunSite JobSetup::site(std::int64_t trial_id, const search::Config& config, int node,
                       int name_count) const {
  std::string name = trial_name(trial_id, config, BatchRule(spec).batch(config));
  if (spec.awaits_batch()) name += "_GBSSearch";
  if (name_count > 1) name += fmt::format("_{}", name_count);
  return {RunSite::Stage::kTrial, name, folder / name, node};
}

JobSetup::FreshSite JobSetup::fresh_site(std::int64_t trial_id, const search::Config& config,
                                         int node, int first_name_count,
                                         const std::string& subfolder) const {
  for (int count = first_name_count;; ++count) {
    RunSite tried = site(trial_id, config, node, count);
    if (!subfolder.empty()) tried.folder /= subfolder;
    const std::optional<std::string> output_dir = commands.build(config, tried).output_dir;
    // An output directory that is not rewritten is the same under every name.
    const bool is_own_output = output_dir && output_dir->find(tried.name) != std::string::npos;
    std::error_code unreadable;
    if (is_own_output && fs::exists(*output_dir, unreadable)) continue;
    if (fs::create_directories(tried.folder)) return {std::move(tried), count};
  }
}

std::vector<storage::Launch> JobSetup::launches(const search::Config& config, RunSite site) const {
  const int count = std::max(1, options_for(0, config).simulate_nodes);
  site.simulated_nodes = count > 1;
  const std::vector<std::string> words = program();
  std::vector<storage::Launch> all;
  for (; std::ssize(all) < count; ++site.node) {
    Invocation invocation = commands.build(config, site);
    storage::Launch& launch = all.emplace_back(storage::Launch{
        site.stage == RunSite::Stage::kFinal, site.node, words, std::move(invocation.script_args),
        std::move(invocation.env), std::move(invocation.output_dir)});
    for (ArgumentFile& file : invocation.files) {
      launch.files.push_back({file.original, file.path, std::move(file.content)});
    }
  }
  return all;
}

std::vector<storage::Launch> JobSetup::final_launches(const search::Config& config,
                                                      const std::string& trial_name) const {
  return launches(config, {RunSite::Stage::kFinal, "best_cfg", folder / trial_name / "final"});
}

Slot JobSetup::part_of(Slot slot, const search::Config& config) const {
  const bool is_part = spec.runs_replicas() && allocation.machines() > 1;
  slot.nodes = is_part ? footprint_of(config, allocation).nodes : allocation.nodes_per_trial();
  return slot;
}

launcher::Cluster JobSetup::part_of(launcher::Cluster cluster,
                                    const launcher::LaunchOptions& options) const {
  if (!spec.runs_replicas()) return cluster;
  const std::vector<std::string>& devices = options.devices.selected;
  for (launcher::Node& node : cluster.nodes)
    node.endpoints.resize(launcher::worker_count(options, devices));
  cluster.nodes[cluster.self].devices = devices;
  return cluster;
}

launcher::LaunchOptions JobSetup::options_for(int share, const search::Config& config) const {
  launcher::LaunchOptions options = allocation.options(share);
  if (!spec.runs_replicas()) return options;
  const Footprint footprint = footprint_of(config, allocation);
  options.nproc_per_node = footprint.devices_per_node;
  if (options.simulate_nodes > 0) options.simulate_nodes = footprint.nodes;
  options.devices.selected = device_labels(share, config);
  return options;
}

std::vector<std::string> JobSetup::device_labels(int share, const search::Config& config) const {
  std::vector<std::string> labels = allocation.shape(share).device_labels;
  if (!spec.runs_replicas() || labels.empty()) return labels;
  const bool is_all_here = allocation.machines() == 1;
  labels.resize(is_all_here ? config.gpu_count()
                            : footprint_of(config, allocation).devices_per_node);
  return labels;
}

launcher::LaunchOptions JobSetup::trial_options(int share, const search::Config& config,
                                                const RunSite& site, std::int64_t trial_id) const {
  launcher::LaunchOptions options = options_for(share, config);
  options.log_dir = site.folder;
  options.environment.emplace("PYTHONUNBUFFERED", "1");  // as -u, for Python behind a wrapper
  options.job_id = fmt::format("auto_tuner_{}", trial_id);
  return options;
}

launcher::LaunchOptions JobSetup::final_options(int share, const fs::path& log_dir) const {
  launcher::LaunchOptions options = allocation.options(share);
  options.log_dir = log_dir;
  options.job_id = "best_cfg";
  return options;
}

std::unique_ptr<RunningTrial> JobSetup::run(std::vector<launcher::Worker> workers,
                                            const launcher::LaunchOptions& options, int share,
                                            const search::Config& config,
                                            TrialPolicy policy) const {
  policy.settings = commands.build(config, {}).echoes;
  const bool has_gpus = allocation.shape(share).device_kind == "gpu";
  return std::make_unique<RunningTrial>(
      std::move(workers), options,
      has_gpus ? device_labels(share, config) : std::vector<std::string>{}, spec.metric, policy,
      step_time_label());
}

std::string JobSetup::step_time_label() const {
  return spec.runs_replicas() ? spec.dp_estimation->step_time_label : "";
}

}  // namespace partune::tuner

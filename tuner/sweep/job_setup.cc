#include "tuner/sweep/job_setup.h"

#include <fmt/core.h>

namespace partune::tuner {

namespace fs = std::filesystem;

std::vector<std::string> JobSetup::program() const {
  return launcher::node_worker(allocation.options(), 0, [](int) { return launcher::NodeCommand{}; }).argv;
}

fs::path JobSetup::best_cfg_dir() const {
  return fs::absolute(spec.best_cfg_dir.value_or(folder / "best_cfg"));
}

RunSite JobSetup::site(std::int64_t trial_id, const search::Config& config, int node, int name_count) const {
  std::string name = trial_name(trial_id, config, spec.model.global_batch_size);
  if (name_count > 1) name += fmt::format("_{}", name_count);
  return {RunSite::Stage::kTrial, name, folder / name, node};
}

JobSetup::FreshSite JobSetup::fresh_site(std::int64_t trial_id, const search::Config& config, int node,
                                         int first_name_count, const std::string& subfolder) const {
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
  const int count = std::max(1, allocation.options().simulate_nodes);
  site.simulated_nodes = count > 1;
  std::vector<storage::Launch> all;
  for (; std::ssize(all) < count; ++site.node) {
    Invocation invocation = commands.build(config, site);
    storage::Launch& launch = all.emplace_back(storage::Launch{
        site.stage == RunSite::Stage::kFinal, site.node, program(), std::move(invocation.script_args),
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

launcher::LaunchOptions JobSetup::trial_options(int share, const RunSite& site, std::int64_t trial_id) const {
  launcher::LaunchOptions options = allocation.options(share);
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
                                            const search::Config& config, TrialPolicy policy) const {
  const launcher::JobShape& shape = allocation.shape(share);
  const search::Hardware size{.nodes = shape.nodes, .gpus_per_node = shape.devices_per_node};
  for (const SettingEcho& echo : spec.echoes) {
    const search::Value expected = echo.expected.evaluate({config, spec.model, size});
    if (expected != search::Value{}) policy.settings.push_back({echo.name, echo.regex, search::to_text(expected)});
  }
  return std::make_unique<RunningTrial>(
      std::move(workers), options,
      shape.device_kind == "gpu" ? shape.device_labels : std::vector<std::string>{}, spec.metric, policy);
}

}  // namespace partune::tuner

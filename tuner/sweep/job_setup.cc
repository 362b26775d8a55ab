#include "tuner/sweep/job_setup.h"

#include <fmt/core.h>

namespace partune::tuner {

namespace fs = std::filesystem;

std::string JobSetup::fresh_trial_name(std::int64_t trial_id, const search::Config& config) const {
  const std::string usual = trial_name(trial_id, config, spec.model.global_batch_size);
  for (int count = 1;; ++count) {
    std::string name = count == 1 ? usual : fmt::format("{}_{}", usual, count);
    const auto output_dir = commands.build(config, {.name = name, .folder = folder / name}).output_dir;
    // An output directory that is not rewritten is the same under every name.
    const bool is_own_output = output_dir && output_dir->find(name) != std::string::npos;
    std::error_code unreadable;
    if (is_own_output && fs::exists(*output_dir, unreadable)) continue;
    if (fs::create_directories(folder / name)) return name;
  }
}

std::vector<std::string> JobSetup::program() const {
  return launcher::node_worker(options, 0, [](int) { return launcher::NodeCommand{}; }).argv;
}

std::vector<storage::Launch> JobSetup::launches(const search::Config& config,
                                                const std::string& trial_name,
                                                RunSite::Stage stage) const {
  const bool is_final = stage == RunSite::Stage::kFinal;
  RunSite site{.stage = stage,
               .name = is_final ? "best_cfg" : trial_name,
               .folder = is_final ? folder / trial_name / "final" : folder / trial_name,
               .simulated_nodes = options.simulate_nodes > 1};
  std::vector<storage::Launch> all;
  for (; site.node < std::max(1, options.simulate_nodes); ++site.node) {
    Invocation invocation = commands.build(config, site);
    storage::Launch& launch = all.emplace_back(storage::Launch{
        is_final, site.node, program(), std::move(invocation.script_args),
        std::move(invocation.env), std::move(invocation.output_dir)});
    for (ArgumentFile& file : invocation.files) {
      launch.files.push_back({file.original, file.path, std::move(file.content)});
    }
  }
  return all;
}

launcher::LaunchOptions JobSetup::options_for(const fs::path& log_dir,
                                              const std::string& job_id) const {
  launcher::LaunchOptions changed = options;
  changed.log_dir = log_dir;
  changed.job_id = job_id;
  return changed;
}

}  // namespace partune::tuner

#include "tuner/record/provenance.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "launcher/text.h"
#include "tuner/record/value_kinds.h"
#include "tuner/text/files.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

}  // namespace

storage::Facts relevant_environment(launcher::Environment environment) {
  std::erase_if(environment,
                [](const auto& each) { return !matters_to_speed(each.first, each.second); });
  return environment;
}

storage::Facts read_settings_files(const Invocation& command) {
  constexpr std::uintmax_t kMostBytes = 1 << 20;
  storage::Facts files;
  for (const fs::path& path : command.files().other_files()) {
    if (path.extension() != ".sh" && size_of_file(path) <= kMostBytes)
      files[path] = read_file(path);
  }
  return files;
}

std::vector<std::string> describe_changes(const storage::Facts& before,
                                          const storage::Facts& after) {
  storage::Facts names = before;
  names.insert(after.begin(), after.end());
  std::vector<std::string> changes;
  for (const auto& fact : names) {
    const auto value_in = [&](const storage::Facts& facts) {
      const auto found = facts.find(fact.first);
      return found == facts.end() || found->second.empty() ? "(none)" : found->second;
    };
    // A vendor's tool that gave no answer is no sign of other cards.
    const bool unread = (fact.first == "GPU model" || fact.first == "GPU driver") &&
                        !(before.contains(fact.first) && after.contains(fact.first));
    if (!unread && value_in(before) != value_in(after)) {
      changes.push_back(fmt::format("{}: {} -> {}", fact.first, value_in(before), value_in(after)));
    }
  }
  return changes;
}

storage::RunSettings settings_of(const Spec& spec) {
  const Limits& limits = spec.limits;
  storage::RunSettings settings{
      .measuring = {.metric_regex = spec.metric.regex,
                    .metric_file = spec.metric.file,
                    .metric_average_window = spec.metric.average_window,
                    .step_unit = spec.step_unit,
                    .min_steps = limits.min_steps,
                    .long_trial_steps = limits.long_trial_steps,
                    .long_trial_s = limits.long_trial_s,
                    .time_limit_s = std::max(limits.max_time_per_task_s, limits.first_trial_s),
                    .early_stop = limits.early_stop,
                    .ignores_hangs = !limits.hang_detection},
      .writing = {.output_options = spec.run_cmd.output_dir_options,
                  .keeps_trial_output = spec.run_cmd.keeps_trial_output},
      .gpu_hour_price = limits.gpu_hour_price};
  for (const SettingEcho& echo : spec.echoes)
    settings.measuring.echoes[echo.name] = {echo.regex, echo.expected.text()};
  return settings;
}

Metric recorded_metric(const storage::Run& run) {
  const storage::Measuring& recorded = run.settings.measuring;
  Metric metric{run.metric_name, recorded.metric_regex, recorded.metric_file};
  metric.average_window = recorded.metric_average_window;
  for (const search::Requirement& each : run.goal.requirements)
    metric.series.push_back(each.figure());
  return metric;
}

Limits recorded_limits(const storage::Run& run) {
  const storage::Measuring& recorded = run.settings.measuring;
  const Limits usual;
  return {.max_time_per_task_s = recorded.time_limit_s.value_or(usual.max_time_per_task_s),
          .early_stop = recorded.early_stop,
          .hang_detection = !recorded.ignores_hangs,
          .min_steps = recorded.min_steps.value_or(usual.min_steps),
          .long_trial_steps = recorded.long_trial_steps.value_or(usual.long_trial_steps),
          .long_trial_s = recorded.long_trial_s.value_or(usual.long_trial_s)};
}

std::vector<ExpectedSetting> recorded_echoes(const storage::Run& run, const storage::Trial& trial) {
  std::vector<std::string> extras;
  for (const search::Setting& extra : trial.config.extras()) extras.push_back(extra.name);
  std::vector<SettingEcho> echoes;
  echoes.reserve(run.settings.measuring.echoes.size());
  for (const auto& [name, echo] : run.settings.measuring.echoes)
    echoes.push_back({name, echo.regex, {echo.expected, extras}});
  search::ModelShape model = run.model;
  model.global_batch_size = trial.global_batch_size;
  return expected_settings(echoes, trial.config, model);
}

storage::Facts launcher_facts(const launcher::LaunchOptions& options,
                              const launcher::JobShape& shape) {
  storage::Facts flags;
  if (options.script_is_module) flags["m"] = "";
  if (!options.wrapper.empty()) flags["wrapper"] = launcher::join(options.wrapper, " ");
  if (options.per_node) flags["per_node"] = "";
  if (options.environment.contains("http_proxy") || options.environment.contains("https_proxy"))
    flags["keep_proxy"] = "";
  const launcher::TorchrunOptions& torchrun = options.torchrun;
  if (torchrun.in_use) flags["role"] = torchrun.role;  // which also brings torchrun's defaults
  if (torchrun.no_python) flags["no_python"] = "";
  if (torchrun.run_path) flags["run_path"] = "";
  if (torchrun.virtual_local_rank) flags["virtual_local_rank"] = "";
  if (torchrun.pass_local_rank) flags["pass_local_rank"] = "";
  if (!torchrun.in_place_of.empty()) flags["in_place_of"] = torchrun.in_place_of;
  if (shape.device_kind != "cpu") flags["devices"] = launcher::join(shape.device_labels);
  return flags;
}

}  // namespace partune::tuner

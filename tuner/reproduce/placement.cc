#include "tuner/reproduce/placement.h"

#include <fmt/core.h>

#include <algorithm>

#include "launcher/devices/card.h"
#include "launcher/launch.h"
#include "launcher/text.h"
#include "tuner/invocation/interpreter.h"
#include "tuner/record/code_version.h"
#include "tuner/record/job_inputs.h"
#include "tuner/record/provenance.h"
#include "tuner/text/builtin.h"
#include "tuner/text/errors.h"

namespace partune::tuner {
namespace {

using storage::Facts;

bool are_visible(const std::string& labels, const launcher::Environment& environment) {
  const std::vector<std::string> visible = launcher::find_devices(environment, {}).visible;
  return std::ranges::all_of(launcher::split(labels), [&](const std::string& label) {
    return std::ranges::count(visible, label) > 0;
  });
}

Facts without_devices(Facts environment) {
  std::erase_if(environment, [](const auto& variable) { return selects_devices(variable.first); });
  return environment;
}

}  // namespace

bool selects_devices(std::string_view variable) { return variable.ends_with("_VISIBLE_DEVICES"); }

launcher::Environment restored_environment(const storage::Run& run, launcher::Environment current,
                                           bool keep_current) {
  for (const auto& [name, value] : run.environment) {
    if (!(keep_current || selects_devices(name)) || !current.contains(name)) current[name] = value;
  }
  for (const std::string& name : run.settings.line.unset) {
    if (!keep_current && !run.environment.contains(name)) current.erase(name);
  }
  return current;
}

std::vector<std::string> launcher_words(const storage::Run& run, const Facts& given_flags,
                                        const launcher::Environment& environment) {
  Facts flags;
  if (!run.python.empty()) flags["python"] = run.python;
  if (run.simulated_nodes > 1) flags["simulate_nodes"] = std::to_string(run.simulated_nodes);
  if (given_flags.contains("master") || given_flags.contains("ips")) flags.erase("simulate_nodes");
  if (given_flags.contains("master")) flags["nnodes"] = std::to_string(run.hardware.nodes);
  const auto devices = run.launcher.find("devices");
  if (devices != run.launcher.end() && are_visible(devices->second, environment))
    flags.insert(*devices);
  for (const char* name : {"role", "in_place_of", "wrapper"}) {
    if (run.launcher.contains(name)) flags[name] = run.launcher.at(name);
  }
  flags["nproc_per_node"] = std::to_string(run.hardware.gpus_per_node);
  for (const auto& [name, value] : given_flags) flags[name] = value;

  std::vector<std::string> words;
  for (const char* name : {"per_node", "keep_proxy", "no_python", "run_path", "virtual_local_rank",
                           "pass_local_rank"}) {
    if (run.launcher.contains(name)) words.push_back(fmt::format("--{}", name));
  }
  for (const auto& [name, value] : flags) words.push_back(fmt::format("--{}={}", name, value));
  return words;
}

std::vector<std::string> script_words(const storage::Run& run) {
  if (run.launcher.contains("m")) return {"-m", run.script};
  return {run.script};
}

void check_shape(const storage::Run& run, const launcher::LaunchOptions& options) {
  const launcher::JobShape shape = launcher::job_shape(options);
  const search::Hardware& hardware = run.hardware;
  if (shape.nodes * shape.devices_per_node == hardware.gpu_count()) return;
  throw InputError(fmt::format(
      "the sweep ran on {} x {} devices (nodes x each), but this launch has {} x {}; {}",
      hardware.nodes, hardware.gpus_per_node, shape.nodes, shape.devices_per_node,
      shape.nodes < hardware.nodes
          ? "run this command on every node with --master HOST:PORT or --ips, or under srun"
          : "its layout fits no other number, so check the flags and PADDLE_* variables"));
}

std::vector<std::string> find_drift(const storage::Run& run, const storage::Launch& launch,
                                    const launcher::LaunchOptions& options) {
  const launcher::JobShape shape = launcher::job_shape(options);
  Facts before = run.versions;
  for (const char* name : {"script checksum", "GPU model", "GPU driver"}) {
    if (run.defining.contains(name)) before[name] = run.defining.at(name);
  }
  before.merge(without_devices(run.environment));
  before["nodes"] = std::to_string(run.hardware.nodes);

  const bool is_python = launch.program.front() == run.python;
  Facts now = interpreter_versions(is_python ? options.python : launch.program.front(),
                                   options.environment);
  now["partune"] = version();
  now["git commit"] = git_commit_of(run.script).value_or("");
  now["script checksum"] = script_checksum(run.script).value_or("");
  now["nodes"] = std::to_string(shape.nodes);
  Facts variables = relevant_environment(options.environment);
  // One that is missing was moved aside by the launcher, as it was in the sweep.
  for (const auto& [name, value] : run.environment)
    variables[name] = launcher::lookup(options.environment, name).value_or(value);
  now.merge(without_devices(variables));
  const auto cards = launcher::describe_cards(options.devices, shape.device_labels);
  if (!cards.empty()) {
    now["GPU model"] = cards.front().model;
    now["GPU driver"] = cards.front().driver_version;
  }
  std::vector<std::string> drift = describe_changes(before, now);
  const Facts code =
      code_checksums(Invocation({run.script, launch.script_args, options.environment}));
  for (const std::string& path : changed_code_files(run.code, code)) {
    std::error_code missing;
    if (!std::filesystem::equivalent(path, run.script, missing))
      drift.push_back(path + " has changed");
  }
  storage::InputStamps today = stamps_today(run);
  for (const auto& [path, stamp] : run.settings.inputs) {
    if (run.argument_files.contains(path)) today[path] = stamp;  // the job gets the one on record
  }
  std::ranges::move(changed_input_files(run, today, false), std::back_inserter(drift));
  return drift;
}

}  // namespace partune::tuner

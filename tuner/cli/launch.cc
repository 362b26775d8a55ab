#include "launcher/launch.h"

#include <fmt/core.h>

#include "launcher/settings.h"
#include "launcher/text.h"
#include "tuner/cli/command_line.h"
#include "tuner/cli/run_sweep.h"
#include "tuner/command/argument_writer.h"
#include "tuner/spec/hardware.h"
#include "tuner/text/errors.h"

namespace partune::tuner {
namespace {

constexpr int kMostParallelTrials = 4096;

std::vector<launcher::ExtraFlag> sweep_flags() {
  return {
      {"auto_tuner_json", "FILE", "tune the job with this tuner file, then launch the winner"},
      {"sweep_dir", "DIR", "where the sweep's files go (default: the tuner file's folder)"},
      {"search_algo", "NAME", "use this search algorithm instead of the tuner file's"},
      {"warm_start", "DB", "learn from an earlier sweep of a related job; repeatable"},
      {"parallel_trials", "N",
       "run N trials at once, sharing out the nodes or devices (default 1)"},
      {"node_wait", "SECONDS",
       "how long to wait for a lost node (default 60; --join_timeout in a pod)"},
      {"writable", "PATH", Confinement::kWritableHelp},
      {"let_run", "PROGRAM", Confinement::kLetRunHelp},
      {"unconfined", "", Confinement::kOffHelp},
      {"fresh", "", "archive the existing sweep and start a new one"},
      {"allow_changes", "", "resume even if the model, command, files or hardware have changed"},
      {"keep_going", "", "continue even if the first trials all fail in the same way"},
      {"retry", "ID|OUTCOME", "run this trial again, or all trials with this outcome; repeatable"},
  };
}

SweepFlags read_sweep_flags(const launcher::LaunchOptions& options) {
  const auto all = [&](const char* name) {
    const auto found = options.extra.find(name);
    return found == options.extra.end() ? std::vector<std::string>{} : found->second;
  };
  const auto last = [&](const char* name) { return all(name).empty() ? "" : all(name).back(); };
  launcher::Settings numbers;
  for (const std::string name : {"parallel_trials", "node_wait"})
    numbers.set(name, last(name.c_str()), "--" + name);
  SweepFlags flags{
      .tuner_file = options.extra.contains("auto_tuner_json") ? last("auto_tuner_json")
                                                              : options.auto_parallel_config,
      .sweep_dir = last("sweep_dir"),
      .algorithm = last("search_algo"),
      .warm_starts = all("warm_start"),
      .retries = launcher::split(launcher::join(all("retry"))),
      .fresh = options.extra.contains("fresh"),
      .allow_changes = options.extra.contains("allow_changes"),
      .keep_going = options.extra.contains("keep_going"),
      .parallel_trials = numbers.integer("parallel_trials", 1, kMostParallelTrials).value_or(1)};
  flags.confinement = {.is_off = options.extra.contains("unconfined"),
                       .let_run = launcher::split(launcher::join(all("let_run")))};
  flags.confinement.add_writable(all("writable"), options.environment);
  flags.line.head = {"partune", "launch"};
  std::ranges::copy(options.plain_words, std::back_inserter(flags.line.head));
  flags.origin = plain_origin({.head = flags.line.head,
                               .python = options.python,
                               .script = options.script,
                               .script_args = options.script_args},
                              flags.tuner_file.parent_path());
  flags.node_wait_s = numbers.seconds("node_wait");
  return flags;
}

int start_sweep(SweepFlags flags, const launcher::LaunchOptions& options) {
  Sweep sweep(std::move(flags), options);
  if (!options.dry_run) return run_sweep(sweep);
  const NodeJob job = sweep.first_trial();
  return launcher::launch(job.share.options, command_of(job.launches));
}

}  // namespace

int run_launch(Arguments args) {
  const auto options =
      launcher::parse_launch_options(args, sweep_flags(), launcher::current_environment());
  if (!options) return 0;
  if (options->extra.contains("auto_tuner_json"))
    return start_sweep(read_sweep_flags(*options), *options);
  if (!options->auto_parallel_config.empty() && describes_a_sweep(options->auto_parallel_config)) {
    SweepFlags flags = read_sweep_flags(*options);
    flags.mode = options->tuner_run_mode;
    return start_sweep(flags, *options);
  }
  if (!options->extra.empty()) {
    throw InputError(
        fmt::format("--{} applies only to a sweep; add --auto_tuner_json FILE, or leave it out",
                    options->extra.begin()->first));
  }
  return launcher::launch(*options, with_output_for_each_node(*options));
}

}  // namespace partune::tuner

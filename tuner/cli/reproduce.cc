#include "tuner/reproduce/reproduce.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "launcher/flags.h"
#include "tuner/cli/command_line.h"
#include "tuner/text/errors.h"

namespace partune::tuner {
namespace {

// Those of the launcher's flags that say where a job runs rather than what it is.
constexpr std::string_view kPlacementFlags[] = {
    "master",          "nnodes",   "ips",        "rank",         "host",
    "start_port",      "sort_ip",  "job_id",     "devices",      "nproc_per_node",
    "simulate_nodes",  "python",   "stop_grace", "join_timeout", "heartbeat_timeout",
    "rank_table_file", "log_level"};

void add_launcher_flags(CommandLine& command, storage::Facts& values) {
  command.option("--log_dir", values["log_dir"],
                 "where the run's folder is made; beside the database");
  for (const launcher::Flag& flag : launcher::launcher_flags()) {
    if (std::ranges::count(kPlacementFlags, flag.name) == 0) continue;
    command.option(fmt::format("--{}{}", flag.name, flag.name == "devices" ? ",--gpus" : ""),
                   values[std::string(flag.name)], "as for `partune launch`");
  }
}

// They count from the folder in which the user stands, not from the job's.
void make_paths_absolute(storage::Facts& flags) {
  for (auto& [name, value] : flags) {
    if (name == "rank_table_file" || (name == "python" && value.find('/') != std::string::npos)) {
      value = std::filesystem::absolute(value);
    }
  }
}

}  // namespace

int run_reproduce(Arguments args) {
  using Action = ReproduceRequest::Action;
  ReproduceRequest request;
  std::string database;
  bool prints = false;
  bool verifies = false;
  std::optional<double> tolerance_pct;
  CommandLine command(
      "reproduce",
      "Runs a sweep's winner again, from the database alone. That runs the command which "
      "the database holds, so look at someone else's with --print first.",
      "  partune reproduce tuner.db --output_dir runs/second\n"
      "  partune reproduce tuner.db --master 10.0.0.1:8090\n"
      "  partune reproduce tuner.db --verify --tolerance 3\n"
      "  partune reproduce tuner.db --trial 7 --print > trial7.sh");
  command.positional("DB", database, "the sweep's database");
  command.option("--trial", request.trial_id, "this trial instead of the winner");
  command.option("--expect", request.expected_fingerprint,
                 "refuse unless the trial has the configuration that a report gave this code");
  command.flag("--verify", verifies, "run it as a trial, and exit 1 if its score has become worse");
  command.option("--tolerance", tolerance_pct, "by how many percent it may be worse; 5");
  command.flag("--print", prints, "write a shell script that runs it, and run nothing");
  command.option("--export_args", request.export_dir,
                 "write its argument files into this folder, and run nothing");
  command.flag("--dry_run", request.dry_run,
               "list the drift, print the workers as JSON, and run nothing");
  command.option("--output_dir", request.output_dir, "in place of the recorded output directory");
  command.flag("--overwrite", request.overwrite,
               "use the output directory although it is not empty");
  command.option("--working_dir", request.working_dir, "where the training code is now");
  command.flag("--keep_env", request.keep_environment,
               "variables that are set now win over recorded ones");
  add_confinement_flags(command, request.confinement);
  add_launcher_flags(command, request.launcher_flags);
  if (!command.parse(args)) return 0;

  const bool exports = !request.export_dir.empty();
  if (std::ranges::count(std::array{prints, verifies, exports}, true) > 1) {
    throw InputError("choose one of --print, --verify and --export_args");
  }
  if (tolerance_pct && (!verifies || !(*tolerance_pct >= 0))) {
    throw InputError(fmt::format(
        "--tolerance {}: it is a percentage of 0 or more, and needs --verify", *tolerance_pct));
  }
  request.action = prints     ? Action::kPrint
                   : verifies ? Action::kVerify
                   : exports  ? Action::kExport
                              : Action::kRun;
  request.database = database;
  if (tolerance_pct) request.tolerance = *tolerance_pct / 100;
  std::erase_if(request.launcher_flags, [](const auto& flag) { return flag.second.empty(); });
  make_paths_absolute(request.launcher_flags);
  request.confinement.add_writable(std::exchange(request.confinement.writable, {}),
                                   launcher::current_environment());
  return reproduce(request);
}

}  // namespace partune::tuner

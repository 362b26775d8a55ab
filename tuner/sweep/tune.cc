#include "tuner/sweep/tune.h"

#include <algorithm>

#include "storage/sweep_lock.h"
#include "tuner/exit_code.h"
#include "tuner/spec/auto_parallel.h"
#include "tuner/sweep/modes/strategies.h"
#include "tuner/sweep/nodes/follower.h"
#include "tuner/sweep/nodes/leader.h"
#include "tuner/sweep/tuning.h"
#include "tuner/text.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

Spec requested_spec(const TuneRequest& request, const launcher::LaunchOptions& options) {
  Spec spec = load_spec(request.tuner_file);
  if (!request.algorithm.empty()) set_algorithm(spec, request.algorithm);
  if (!options.auto_parallel_config.empty()) add_cluster_of(options.auto_parallel_config, spec);
  if (request.mode != launcher::TunerRunMode::kTunerAndRun) {
    spec.run_best = request.mode == launcher::TunerRunMode::kRunOnly;
  }
  if (spec.dp_estimation && request.mode == launcher::TunerRunMode::kRunOnly) {
    throw InputError(
        spec.path.string() +
        ": dp_estimation tunes for another cluster, so run_only has no winner to launch");
  }
  for (const std::string& warning : spec.warnings) warn(warning);
  return spec;
}

SweepFiles files_of(const TuneRequest& request, const Spec& spec) {
  const fs::path folder = request.sweep_dir.empty() ? fs::absolute(spec.path).parent_path()
                                                    : fs::absolute(request.sweep_dir);
  return {(folder / "").lexically_normal().parent_path(), spec.stem};
}

// Shows the workers of the trial that a new sweep would start with.
int dry_run(const TuneRequest& request, PreparedSweep& sweep) {
  sweep.add_warm_starts(request.warm_starts);
  sweep.remove_duplicates({});
  const search::Config first = make_any_strategy(sweep.plan().problem)->next({}, {}).config;
  const JobSetup& setup = sweep.setup();
  const RunSite site = setup.site(1, first, std::max(0, setup.allocation.whole().cluster.rank));
  launcher::LaunchOptions options = setup.trial_options(0, first, site, 1);
  if (setup.spec.runs_replicas() && setup.allocation.machines() > 1) {
    launcher::ClusterOptions& cluster = options.cluster;
    cluster.min_nodes = cluster.max_nodes = setup.part_of(Slot{}, first).nodes;
    if (cluster.rank >= cluster.max_nodes) {
      warn("this node is idle in the first trial, so node 0's workers are shown");
      cluster.rank = 0;
    }
  }
  return launcher::launch(options, command_of(setup.launches(first, site)));
}

int lead(const TuneRequest& request, PreparedSweep& sweep, const SweepFiles& files, Crew& crew) {
  Leader leader(crew, sweep.setup().allocation);
  try {
    const storage::SweepLock lock(files.database());
    ArgumentWriter arguments(files.backups());
    return run_tuning(request, sweep, files, arguments, &leader);
  } catch (const std::exception& error) {
    leader.dismiss(exit_code_for(error), error.what());
    throw;
  }
}

// Every node checks its own input before it waits for the others.
int tune_on_several_nodes(const TuneRequest& request, PreparedSweep& sweep,
                          const SweepFiles& files) {
  Hello introduction = sweep.introduction();
  if (fs::exists(files.database()) || fs::exists(files.of_batch_search().database()))
    introduction.claim = Claim::kHasDatabase;
  try {
    Crew crew(sweep.setup().allocation, std::move(introduction), request.node_wait_s);
    return crew.leads() ? lead(request, sweep, files, crew)
                        : follow(crew, sweep.setup(), sweep.plan().problem);
  } catch (const Signalled& signalled) {
    return 128 + signalled.signal;
  }
}

}  // namespace

int tune(const TuneRequest& request, const launcher::LaunchOptions& options) {
  const Spec spec = requested_spec(request, options);
  if (options.mode != launcher::Mode::kCollective) {
    throw InputError("a sweep tunes collective jobs; drop the parameter-server or rpc flags");
  }
  const Allocation allocation(options, request.parallel_trials);
  const SweepFiles files = files_of(request, spec);
  if (spec.run_cmd.edit_in_place && (allocation.machines() > 1 || request.parallel_trials > 1)) {
    throw InputError(
        spec.path.string() +
        ": edit_in_place cannot be used on several nodes or with --parallel_trials, "
        "which would edit one file at once; name the file on the command line instead");
  }
  if (options.dry_run || allocation.machines() > 1) {
    PreparedSweep sweep(spec, allocation, files.folder);
    return options.dry_run ? dry_run(request, sweep) : tune_on_several_nodes(request, sweep, files);
  }

  // In this order: only the lock's holder may restore the argument files, and they must be
  // restored before they are read.
  const storage::SweepLock lock(files.database());
  ArgumentWriter arguments(files.backups());
  PreparedSweep sweep(spec, allocation, files.folder);
  return run_tuning(request, sweep, files, arguments, nullptr);
}

}  // namespace partune::tuner

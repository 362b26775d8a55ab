#include "tuner/sweep/tune.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "storage/sweep_lock.h"
#include "tuner/files.h"
#include "tuner/input_error.h"
#include "tuner/report/report.h"
#include "tuner/sweep/console.h"
#include "tuner/sweep/foreign_history.h"
#include "tuner/sweep/local_runner.h"
#include "tuner/sweep/paddle_files.h"
#include "tuner/sweep/past_sweep.h"
#include "tuner/sweep/prepared_sweep.h"
#include "tuner/sweep/resume.h"
#include "tuner/text.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

// Beyond this, statically ruled-out configurations are stored only as counts.
constexpr std::size_t kMaxListedRuledOut = 10'000;
constexpr double kQuietLockWaitS = 1;

Spec requested_spec(const TuneRequest& request) {
  Spec spec = load_spec(request.tuner_file);
  for (const std::string& warning : spec.warnings) warn(warning);
  if (request.algorithm.empty()) return spec;
  if (std::ranges::count(search::strategy_names(), request.algorithm) == 0) {
    throw InputError(fmt::format("--search_algo {}: choose one of {}", request.algorithm,
                                 fmt::join(search::strategy_names(), ", ")));
  }
  spec.search.algorithm = request.algorithm;
  return spec;
}

SweepFiles files_of(const TuneRequest& request, const Spec& spec) {
  const fs::path folder = request.sweep_dir.empty() ? fs::absolute(spec.path).parent_path()
                                                    : fs::absolute(request.sweep_dir);
  return {(folder / "").lexically_normal().parent_path(), spec.stem};
}

void add_warm_starts(const TuneRequest& request, search::Problem& problem) {
  for (const std::string& path : request.warm_starts) {
    problem.warm_starts.push_back(load_past_sweep(path));
  }
}

// Shows the workers of the trial that a new sweep would start with.
int dry_run(const TuneRequest& request, const Spec& spec, const launcher::LaunchOptions& options) {
  PreparedSweep sweep(spec, options, files_of(request, spec).folder);
  search::Problem& problem = sweep.plan().problem;
  add_warm_starts(request, problem);
  sweep.remove_duplicates({});
  const search::Config first = search::make_strategy(problem)->next({}, {}).config;
  const JobSetup& setup = sweep.setup();
  const std::string name = trial_name(1, first, spec.model.global_batch_size);
  return launcher::launch(setup.options_for(setup.folder / name, "auto_tuner_1"),
                          command_of(setup.launches(first, name, RunSite::Stage::kTrial)));
}

class Tuning {
 public:
  Tuning(const TuneRequest& request, const Spec& spec, const launcher::LaunchOptions& options)
      : request_(request),
        spec_(spec),
        files_(files_of(request, spec)),
        lock_(files_.database()),
        arguments_(files_.backups()),
        sweep_(spec, options, files_.folder) {
    add_warm_starts(request, sweep_.plan().problem);
  }

  int run() {
    if (request_.fresh && (fs::exists(files_.database()) || fs::exists(files_.history_csv()))) {
      console_.say(fmt::format("The earlier sweep is now {}*", (files_.folder / archive(files_).stem).string()));
    }
    storage::Writer store(files_.database());
    storage::Run run = begin_run(store);

    std::int64_t ruled_out_count = 0;
    for (const auto& rule : sweep_.plan().ruled_out) ruled_out_count += rule.second;
    PaddleFiles paddle_files(files_, run.candidate_count, ruled_out_count);
    const SweepState state = search(store, std::move(run), paddle_files);
    paddle_files.search_ended(state);

    const Report report = make_report(store, files_.database());
    if (const auto exit_code = conclude(report)) return *exit_code;
    paddle_files.launching_best(state);
    return launch_winner(report);
  }

 private:
  storage::Run begin_run(storage::Writer& store) {
    Plan& plan = sweep_.plan();
    storage::Run run = sweep_.describe_run();
    std::vector<storage::Trial> trials = store.trials();
    check_resumable(files_.database(), store.runs(), trials, request_.allow_changes, run);
    ForeignHistory foreign(spec_, files_, plan.problem, trials);
    mark_out_of_space(plan.problem, trials);
    set_aside(request_.retries, trials);
    store.save_standing(trials);

    const search::History history = storage::history_of(trials);
    std::vector<search::RuledOut> pruned =
        search::list_ruled_out(spec_.space, plan.problem.model, plan.problem.hardware, kMaxListedRuledOut);
    std::ranges::move(sweep_.remove_duplicates(history), std::back_inserter(pruned));
    run.candidate_count = std::ssize(plan.problem.candidates);
    store.begin_run(run, pruned, plan.ruled_out);
    for (const std::string& line : foreign.record(store, run, trials)) console_.say(line);
    give_imported_trials_launches(store, sweep_.setup(), trials);

    const auto reused = std::ranges::count_if(history, [](const auto& each) { return each.result.has_value(); });
    console_.say(fmt::format("Searching {} candidates with {}{}; the record is {}", run.candidate_count, run.algorithm,
                             reused > 0 ? fmt::format(", resuming after {} finished trials", reused) : "",
                             files_.database().string()));
    return run;
  }

  SweepState search(storage::Writer& store, storage::Run run, PaddleFiles& paddle_files) {
    LocalRunner runner(sweep_.setup(), arguments_);
    store.on_blocked([&, has_said = false](double waited_s) mutable {
      if (waited_s < kQuietLockWaitS) return true;
      if (!std::exchange(has_said, true)) {
        console_.say(fmt::format("Waiting: another program has locked {}", files_.database().string()));
      }
      return !runner.halt_reason();
    });
    SweepState state = run_sweep(sweep_.plan().problem, {spec_.limits}, runner, store, std::move(run),
                                 {&console_, &paddle_files});
    store.on_blocked({});
    signal_ = runner.signal();
    return state;
  }

  // Says how the search ended. Returns the exit code, unless the winner is to be launched.
  std::optional<int> conclude(const Report& report) {
    if (report.run.ending == kFailed) throw std::runtime_error(report.run.ending_reason);
    if (report.run.ending == kInterrupted || signal_) {
      console_.say(fmt::format("Stopped: {}. Run the same command to go on.", report.run.ending_reason));
      return signal_ ? 128 + *signal_ : 1;
    }
    if (report.winner() == nullptr) {
      fs::remove(files_.best_json());
      throw std::runtime_error(fmt::format("no trial succeeded; `partune report {}` shows why each failed",
                                           shell_quote(files_.database().string())));
    }
    write_file_atomically(files_.best_json(), render_best_json(report));
    // The command that we print must work even if we do not run it.
    arguments_.install(report.best_launches);
    console_.say("");
    std::fputs(render_headline(report).c_str(), stdout);
    std::fflush(stdout);
    return spec_.run_best ? std::nullopt : std::optional(0);
  }

  int launch_winner(const Report& report) {
    const fs::path log_dir = spec_.best_cfg_dir.value_or(files_.folder / "best_cfg");
    console_.say(fmt::format("\nLaunching the winner; its logs are in {}", log_dir.string()));
    return launcher::launch(sweep_.setup().options_for(log_dir, "best_cfg"), command_of(report.best_launches));
  }

  const TuneRequest& request_;
  const Spec& spec_;
  const SweepFiles files_;
  // In this order: only the lock's holder may restore the argument files, and they must be
  // restored before they are read.
  storage::SweepLock lock_;
  ArgumentWriter arguments_;
  PreparedSweep sweep_;
  Console console_;
  std::optional<int> signal_;
};

}  // namespace

int tune(const TuneRequest& request, const launcher::LaunchOptions& options) {
  const Spec spec = requested_spec(request);
  if (options.mode != launcher::Mode::kCollective) {
    throw InputError("a sweep tunes collective jobs; drop the parameter-server or rpc flags");
  }
  if (options.dry_run) return dry_run(request, spec, options);
  return Tuning(request, spec, options).run();
}

}  // namespace partune::tuner

#include "tuner/sweep/tuning.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "launcher/roles/collective.h"
#include "tuner/files.h"
#include "tuner/input_error.h"
#include "tuner/report/report.h"
#include "tuner/sweep/console.h"
#include "tuner/sweep/foreign_history.h"
#include "tuner/sweep/live_runner.h"
#include "tuner/sweep/modes/extrapolation.h"
#include "tuner/sweep/modes/found_batch.h"
#include "tuner/sweep/modes/strategies.h"
#include "tuner/sweep/nodes/leader.h"
#include "tuner/sweep/paddle_files.h"
#include "tuner/sweep/resume.h"
#include "tuner/sweep/slurm_job.h"
#include "tuner/text.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

// Beyond this, statically ruled-out configurations are stored only as counts.
constexpr std::size_t kMaxListedRuledOut = 10'000;
constexpr double kQuietLockWaitS = 1;

class Tuning {
 public:
  Tuning(TuneRequest request, PreparedSweep& sweep, const SweepFiles& files,
         ArgumentWriter& arguments, Leader* leader)
      : request_(std::move(request)),
        sweep_(sweep),
        spec_(sweep.setup().spec),
        files_(files),
        arguments_(arguments),
        leader_(leader) {}

  int run() {
    if (request_.mode == launcher::TunerRunMode::kRunOnly) return launch_stored_winner();
    const Report report = search_and_report();
    if (const auto exit_code = conclude(report)) return dismiss(*exit_code, report);
    paddle_files_->launching_best(state_);
    return launch_winner(report);
  }

  // Runs the sweep of gbs, and then the one with the batch that it found.
  int run_both() {
    const SweepFiles main_files = std::exchange(files_, files_.of_batch_search());
    const TuneRequest main_request = request_;
    request_.retries.clear();  // they name trials of the main sweep
    const Report report = search_and_report();
    if (const auto exit_code = exit_code_if_stopped(report)) return dismiss(*exit_code, report);
    const std::optional<std::int64_t> batch = batch_found(report.trials);
    if (!batch) {
      throw std::runtime_error(
          fmt::format("gbs found no batch that works: {}. `partune report {}` shows why; give "
                      "model_cfg.global_batch_size as a number to search every layout",
                      report.run.ending_reason, shell_quote(files_.database().string())));
    }
    console_.say(fmt::format("The global batch is {}: {}\n", *batch, report.run.ending_reason));
    arguments_.restore();  // before they are read again
    SweepWithBatch main(sweep_.setup(), *batch);
    return Tuning(main_request, main.sweep, main_files, arguments_, leader_).run();
  }

 private:
  int dismiss(int exit_code, const Report& report) {
    if (leader_ != nullptr)
      leader_->dismiss(exit_code, "the search is over: " + report.run.ending_reason);
    return exit_code;
  }

  Report search_and_report() {
    sweep_.add_warm_starts(request_.warm_starts);
    const OncePerJob once(files_.job_marker(), sweep_.setup().allocation.whole().environment);
    const bool discards = request_.fresh || !request_.retries.empty();
    if (discards && once.is_done()) {
      console_.say("This job was requeued, so --fresh and --retry do not apply a second time");
      request_.fresh = false;
      request_.retries.clear();
    }
    if (request_.fresh && (fs::exists(files_.database()) || fs::exists(files_.history_csv()))) {
      console_.say(fmt::format("The earlier sweep is now {}*",
                               (files_.folder / archive(files_).stem).string()));
    }
    storage::Writer store(files_.database());
    storage::Run run = begin_run(store);
    if (discards) once.mark_done();

    paddle_files_.emplace(files_, spec_, sweep_.plan());
    state_ = search(store, std::move(run));
    paddle_files_->search_ended(state_);
    return current_report(store);
  }

  storage::Run begin_run(storage::Writer& store) {
    Plan& plan = sweep_.plan();
    storage::Run run = sweep_.describe_run();
    std::vector<storage::Trial> trials = store.trials();
    check_resumable(files_.database(), store.runs(), trials, request_.allow_changes, run);
    ForeignHistory foreign(spec_, files_, plan.problem, trials);
    mark_out_of_space(plan.problem, BatchRule(spec_), trials);
    set_aside(request_.retries, trials);
    set_aside_cut_short(spec_.limits.max_time_per_task_s, trials);
    store.save_standing(trials);

    const search::History history = storage::history_of(trials);
    std::vector<search::RuledOut> pruned = list_ruled_out(spec_, plan, kMaxListedRuledOut);
    std::ranges::move(sweep_.remove_duplicates(history), std::back_inserter(pruned));
    run.candidate_count = std::ssize(plan.problem.candidates);
    store.begin_run(run, pruned, plan.ruled_out);
    for (const std::string& line : foreign.record(store, run, trials)) console_.say(line);
    give_imported_trials_launches(store, sweep_.setup(), trials);

    const auto reused =
        std::ranges::count_if(history, [](const auto& each) { return each.result.has_value(); });
    console_.say(fmt::format(
        "Searching {} candidates with {}{}; the record is {}", run.candidate_count, run.algorithm,
        reused > 0 ? fmt::format(", resuming after {} finished trials", reused) : "",
        files_.database().string()));
    return run;
  }

  SweepRules rules() const {
    SweepRules rules{spec_.limits, !request_.keep_going, make_any_strategy};
    // The limit is meant for layouts, and would here decide the batch.
    if (spec_.awaits_batch()) rules.limits.task_limit = Limits{}.task_limit;
    return rules;
  }

  SweepState search(storage::Writer& store, storage::Run run) {
    LiveRunner runner(sweep_.setup(), arguments_, leader_);
    store.on_blocked([&, has_said = false](double waited_s) mutable {
      if (waited_s < kQuietLockWaitS) return true;
      if (!std::exchange(has_said, true)) {
        console_.say(
            fmt::format("Waiting: another program has locked {}", files_.database().string()));
      }
      return !runner.halt_reason();
    });
    SweepState state = run_sweep(sweep_.plan().problem, rules(), runner, store, std::move(run),
                                 {&console_, &*paddle_files_});
    store.on_blocked({});
    signal_ = runner.signal();
    return state;
  }

  // The real job gets today's command and folder. The winner's trial may have had others, before
  // --allow_changes or a move.
  Report current_report(const storage::Reader& store) const {
    Report report = make_report(store, files_.database());
    const bool has_changed = request_.allow_changes || report.run.notes.contains(kChangesNote);
    if (const search::Standing* winner = report.winner()) {
      const std::string& own_folder = report.trial(winner->typical_trial_id).site.log_dir;
      report.best_launches = sweep_.setup().final_launches(
          winner->config, has_changed || own_folder.empty() ? "best_cfg" : own_folder);
    }
    return report;
  }

  std::optional<int> exit_code_if_stopped(const Report& report) {
    if (report.run.ending == kRunFailed) throw std::runtime_error(report.run.ending_reason);
    if (report.run.ending == kRunInterrupted || signal_) {
      console_.say(
          fmt::format("Stopped: {}. Run the same command to go on.", report.run.ending_reason));
      return signal_ ? 128 + *signal_ : 1;
    }
    return std::nullopt;
  }

  // Says how the search ended. Returns the exit code, unless the winner is to be launched.
  std::optional<int> conclude(const Report& report) {
    if (const auto exit_code = exit_code_if_stopped(report)) return exit_code;
    if (report.winner() == nullptr) {
      fs::remove(files_.best_json());
      throw std::runtime_error(
          fmt::format("no trial succeeded; `partune report {}` shows why each failed",
                      shell_quote(files_.database().string())));
    }
    write_file_atomically(files_.best_json(), render_best_json(report));
    announce(report);
    return spec_.run_best ? std::nullopt : std::optional(0);
  }

  void announce(const Report& report) {
    // The command that we print must work even if we do not run it.
    arguments_.install(report.best_launches);
    console_.say("");
    std::fputs(render_headline(report).c_str(), stdout);
    if (spec_.runs_replicas()) {
      fmt::print(
          "\n{}",
          Extrapolation(*spec_.dp_estimation, report.run, report.trials).summary(report.ranking));
    }
    std::fflush(stdout);
  }

  int launch_stored_winner() {
    const storage::Reader store(files_.database());
    storage::Run run = sweep_.describe_run();
    check_resumable(files_.database(), store.runs(), store.trials(), request_.allow_changes, run);
    const Report report = current_report(store);
    if (report.best_launches.empty()) {
      throw InputError(files_.database().string() +
                       " has no winner for run_only to launch; search first");
    }
    announce(report);
    return launch_winner(report);
  }

  int launch_winner(const Report& report) {
    const JobSetup& setup = sweep_.setup();
    const launcher::LaunchOptions options = setup.final_options(0, setup.best_cfg_dir());
    console_.say(fmt::format("\nLaunching the winner; its logs are in {}", options.log_dir));
    const launcher::CommandForNode command = command_of(report.best_launches);
    if (leader_ == nullptr) return launcher::launch(options, command);

    Crew& crew = leader_->crew();
    const Slot own_slot{crew.self() - crew.self() % setup.allocation.nodes_per_trial()};
    const Assignment& assignment =
        leader_->assign({.identity = report.winner()->config.identity(),
                         .slot = own_slot,
                         .global_batch_size = spec_.model.global_batch_size},
                        Orders::Phase::kFinal);
    return crew.run_to_end(
        launcher::collective_workers(options, crew.cluster_of(assignment), command), options);
  }

  TuneRequest request_;
  PreparedSweep& sweep_;
  const Spec& spec_;
  SweepFiles files_;
  ArgumentWriter& arguments_;
  Leader* const leader_;
  // Held throughout, so that a closed pipe ends nothing and a signal waits for whoever can act on
  // it.
  const launcher::SignalQueue signals_;
  Console console_;
  std::optional<PaddleFiles> paddle_files_;
  SweepState state_;
  std::optional<int> signal_;
};

}  // namespace

int run_tuning(const TuneRequest& request, PreparedSweep& sweep, const SweepFiles& files,
               ArgumentWriter& arguments, Leader* leader) {
  Tuning tuning(request, sweep, files, arguments, leader);
  if (!sweep.setup().spec.awaits_batch()) return tuning.run();
  if (request.mode != launcher::TunerRunMode::kRunOnly) return tuning.run_both();
  const Report stored = make_report(storage::Reader(files.database()), files.database());
  SweepWithBatch main(sweep.setup(), stored.run.model.global_batch_size);
  return Tuning(request, main.sweep, files, arguments, leader).run();
}

}  // namespace partune::tuner

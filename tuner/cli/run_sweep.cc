#include "tuner/cli/run_sweep.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "tuner/cli/console.h"
#include "tuner/cli/paddle_files.h"
#include "tuner/record/job_inputs.h"
#include "tuner/record/resume.h"
#include "tuner/report/caveats.h"
#include "tuner/report/price.h"
#include "tuner/report/sections.h"
#include "tuner/report/wording.h"
#include "tuner/run/live_runner.h"
#include "tuner/sweep/pod_restarts.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"

namespace partune::tuner {
namespace {

constexpr double kQuietLockWaitS = 1;

// The real job gets today's command and folder. The winner's trial may have had others, before
// --allow_changes or a move.
Report current_report(const Sweep& sweep, const storage::Reader& store) {
  Report report = make_report(store, sweep.files().database());
  const Mask& mask = sweep.withheld().mask();
  const bool has_changed = sweep.flags().allow_changes || report.run.notes.contains(kChangesNote);
  if (const search::Standing* winner = report.winner()) {
    const std::string& own_folder = report.trial(winner->typical_trial_id).log_dir;
    report.best_launches =
        hidden(sweep.final_launches(winner->config,
                                    has_changed || own_folder.empty() ? "best_cfg" : own_folder),
               mask);
    if (const auto& baseline = sweep.plan().problem.baseline)
      report.baseline_launch = hidden(sweep.final_launches(*baseline, "best_cfg"), mask).front();
  }
  return report;
}

std::vector<storage::Launch> launches_to_run(const Sweep& sweep, const Report& report) {
  return revealed(report.best_launches, sweep.withheld().mask().values());
}

// A cache of the script's own would be built again in every trial, so the user should know.
class DiscardNotice : public SweepListener {
 public:
  DiscardNotice(const LiveRunner& runner, Console& console) : runner_(runner), console_(console) {}

  void trial_ended(const SweepState& /*state*/, const storage::Trial& trial) override {
    if (trial.is_rehearsal() || runner_.discarded().empty() || std::exchange(has_said_, true))
      return;
    console_.say(fmt::format(
        "Thrown away with trial {}: {}. If that is a cache, and holds no checkpoints or results, "
        "--writable lets trials share it",
        trial.id, runner_.discarded()));
  }

 private:
  const LiveRunner& runner_;
  Console& console_;
  bool has_said_ = false;
};

// The knobs are known once the user's own settings have run.
class KnobNotice : public SweepListener {
 public:
  KnobNotice(const Sweep& sweep, Console& console) : sweep_(sweep), console_(console) {}

  void trial_ended(const SweepState& /*state*/, const storage::Trial& trial) override {
    if (trial.set_aside || !trial.result->training.script) return;
    if (const std::string line = sweep_.describe_knobs(); !line.empty()) console_.say(line);
  }

 private:
  const Sweep& sweep_;
  Console& console_;
};

// The first estimate comes with the trial after the user's own.
class PriceNotice : public SweepListener {
 public:
  explicit PriceNotice(Console& console) : console_(console) {}

  void trial_started(const SweepState& state, const storage::Trial& trial) override {
    const std::optional<double>& left_s = state.estimated_seconds_left;
    if (!left_s || !state.leader() || trial.purpose != search::Purpose::kSearch ||
        std::exchange(has_said_, true))
      return;
    console_.say(fmt::format("The rest of the search is likely to take about {}, or {}",
                             format_duration(*left_s),
                             describe_cost(*left_s * state.gpu_count() / 3600, state.run)));
  }

 private:
  Console& console_;
  bool has_said_ = false;
};

// So that a later run notices when one of the files has changed.
class InputRecorder : public SweepListener {
 public:
  InputRecorder(LiveRunner& runner, storage::Writer& store) : runner_(runner), store_(store) {}

  void trial_ended(const SweepState& /*state*/, const storage::Trial& /*trial*/) override {
    store_.add_inputs(stamps_of_inputs(runner_.take_new_inputs()));
  }

 private:
  LiveRunner& runner_;
  storage::Writer& store_;
};

struct Searched {
  Report report;
  std::optional<int> exit_code;  // if it was stopped, to be resumed later
};

// Nothing if the sweep must be planned anew.
std::optional<Searched> run_once(Sweep& sweep, Machines& machines, const RepeatRule& repeats) {
  auto [store, run] = sweep.begin_run();
  Console console;
  PaddleFiles paddle_files(sweep, store);
  LiveRunner runner(sweep, machines);
  store.on_blocked([&, has_said = false](double waited_s) mutable {
    if (waited_s < kQuietLockWaitS) return true;
    if (!std::exchange(has_said, true)) {
      console.say("Waiting: another program has locked " + sweep.files().database().string());
    }
    return !runner.halt_reason();
  });
  std::string replanning;
  SweepRules rules{sweep.kind().limits(sweep.spec()),
                   !sweep.flags().keep_going,
                   sweep.withheld().mask(),
                   !sweep.flags().confinement.is_off,
                   [&](storage::Trial& trial, const Verdict& verdict, bool is_own) {
                     sweep.study(trial, verdict, is_own);
                   },
                   [&](const storage::Trial& trial) {
                     return !(replanning = sweep.why_overturned_by(trial)).empty();
                   }};
  if (repeats) {
    rules.repeats_baseline = [&, &record = store] {
      return repeats(make_report(record, sweep.files().database()));
    };
  }
  DiscardNotice discards(runner, console);
  InputRecorder inputs(runner, store);
  KnobNotice knobs(sweep, console);
  PriceNotice price(console);
  const SweepListeners listeners{&inputs, &price, &console, &discards, &knobs, &paddle_files};
  const SweepState state = run_loop(sweep.plan().problem, rules, runner, store, run, listeners);
  paddle_files.search_ended(state);
  if (state.run.ending_reason == kReplanning && !runner.signal()) {
    console.say(replanning);
    return std::nullopt;
  }

  for (const std::string& name : sweep.spec().metric.series) {
    const auto is_required =
        std::ranges::count(run.goal.requirements, name, &search::Requirement::figure) > 0;
    if (is_required || !state.leader() || store.has_series(name)) continue;
    warn(fmt::format(
        "no trial has logged \"{}\", which metric_cfg.series names; check its spelling", name));
  }
  Searched searched{current_report(sweep, store)};
  if (state.run.ending == storage::kRunFailed) throw std::runtime_error(state.run.ending_reason);
  if (state.run.ending == storage::kRunInterrupted || runner.signal()) {
    console.say(
        fmt::format("Stopped: {}. Run the same command to go on.", state.run.ending_reason));
    searched.exit_code = runner.signal() ? 128 + *runner.signal() : 1;
  } else if (searched.report.winner() && sweep.spec().run_best && !sweep.kind().is_preliminary()) {
    paddle_files.launching_best(state);
  }
  return searched;
}

// Throws std::runtime_error if the sweep gave up.
Searched search_and_report(Sweep& sweep, Machines& machines, const RepeatRule& repeats = {}) {
  std::optional<Searched> searched;
  while (!searched) searched = run_once(sweep, machines, repeats);
  return std::move(*searched);
}

void go_on_after_batch_search(Sweep& sweep, const Report& report) {
  const std::optional<std::int64_t> batch = batch_found(report.trials);
  if (!batch) {
    throw std::runtime_error(
        fmt::format("gbs found no batch that works: {}. `partune report {}` shows why; give "
                    "model_cfg.global_batch_size as a number to search every layout",
                    report.run.ending_reason, shell_quote(report.database.string())));
  }
  say(fmt::format("The global batch is {}: {}\n", *batch, report.run.ending_reason));
  sweep.go_on_with_batch(*batch);
}

// The user's own settings would be called the best, though nothing was compared with them.
void require_a_rival(const Report& report) {
  if (report.run.candidate_count == 1) return;  // only knobs were tried, which are mere guesses
  const storage::Trial* failed = nullptr;
  bool has_baseline = false;
  for (const storage::Trial& trial : report.trials) {
    if (!trial.counts() || !trial.result) continue;
    const bool is_own = trial.config.identity() == report.winner()->config.identity();
    has_baseline |=
        is_own && storage::first_purpose(trial, report.trials) == search::Purpose::kBaseline;
    if (!is_own && trial.result->score) return;
    // To run out of memory says something true of a candidate.
    if (!is_own && trial.result->outcome != search::Outcome::kOom) failed = &trial;
  }
  if (!has_baseline || failed == nullptr) return;
  throw std::runtime_error(fmt::format(
      "every trial but those of your own settings failed, so nothing was compared with them. Trial "
      "{} ({}) ended with:\n  {}\nIts logs are in {}",
      failed->id, failed->config.summary(), describe_result(*failed),
      (report.database.parent_path() / failed->log_dir).string()));
}

void announce(Sweep& sweep, const Report& report) {
  // The command that we print must work even if we do not run it.
  sweep.write_files(launches_to_run(sweep, report));
  say("");
  std::fputs(render_headline(report).c_str(), stdout);
  std::fflush(stdout);
}

int launch_winner(Sweep& sweep, Machines& machines, const Report& report) {
  const NodeJob job = sweep.real_job(launches_to_run(sweep, report));
  const Slot own_slot{machines.self() - machines.self() % sweep.allocation().nodes_per_trial()};
  const Assignment assignment = sweep.assign(0, report.winner()->config, own_slot);
  if (sweep.takes_real_job(job)) {
    say(fmt::format("\nLaunching the winner through `{}`",
                    shell_join(sweep.flags().origin.typed.words)));
    machines.leave_real_job(assignment, job);
    return 0;
  }
  say(fmt::format("\nLaunching the winner; its logs are in {}", job.share.options.log_dir));
  return machines.run_real_job(assignment, job);
}

int launch_stored_winner(Sweep& sweep, Machines& machines) {
  const std::filesystem::path database = sweep.main_files().database();
  const storage::Reader store(database);
  if (sweep.kind().is_preliminary()) {
    sweep.go_on_with_batch(make_report(store, database).run.model.global_batch_size);
  }
  storage::Run run = sweep.describe_run();
  check_resumable(database, store.runs(), store.trials(), sweep.strictness(), sweep.withheld(),
                  sweep.defining_facts({}), run);
  const Report report = current_report(sweep, store);
  if (report.best_launches.empty()) {
    throw InputError(database.string() + " has no winner for run_only to launch; search first");
  }
  announce(sweep, report);
  return launch_winner(sweep, machines, report);
}

int decide(Sweep& sweep, Machines& machines) {
  sweep.lock();
  // Held throughout, so that a closed pipe ends nothing and a signal waits for whoever can act on
  // it.
  const launcher::SignalQueue signals;
  if (sweep.flags().mode == launcher::TunerRunMode::kRunOnly) {
    return launch_stored_winner(sweep, machines);
  }
  Searched searched = search_and_report(sweep, machines);
  if (!searched.exit_code && sweep.kind().is_preliminary()) {
    go_on_after_batch_search(sweep, searched.report);
    searched = search_and_report(sweep, machines);
  }
  const auto& [report, exit_code] = searched;
  if (!exit_code) {
    if (report.winner() == nullptr) {
      std::filesystem::remove(sweep.files().best_json());
      throw std::runtime_error(fmt::format(
          "no trial {}; `partune report {}` shows why each failed",
          report.closest() ? "met the requirements. The closest is " + describe_closest(report)
                           : "succeeded",
          shell_quote(report.database.string())));
    }
    require_a_rival(report);
    write_file_atomically(sweep.files().best_json(), render_best_json(report));
    announce(sweep, report);
    if (sweep.spec().run_best) return launch_winner(sweep, machines, report);
  }
  machines.dismiss(exit_code.value_or(0),
                   (exit_code ? "the search has stopped for now: " : "the search is over: ") +
                       report.run.ending_reason);
  return exit_code.value_or(0);
}

}  // namespace

int run_sweep(Sweep& sweep) {
  const int exit_code =
      run_unless_over(sweep, [&](Machines& machines) { return decide(sweep, machines); });
  return exit_code != 0 ? exit_code : sweep.run_taken_job().value_or(0);
}

int run_own_settings(Sweep& sweep, const RepeatRule& repeats,
                     const std::function<std::pair<int, std::string>(const Report&)>& conclude) {
  return run_unless_over(sweep, [&](Machines& machines) {
    sweep.lock();
    const launcher::SignalQueue signals;
    const auto [report, stopped] = search_and_report(sweep, machines, repeats);
    const auto [exit_code, words] =
        stopped ? std::pair(*stopped, report.run.ending_reason) : conclude(report);
    machines.dismiss(exit_code, words);
    return exit_code;
  });
}

}  // namespace partune::tuner

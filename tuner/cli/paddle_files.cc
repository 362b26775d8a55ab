#include "tuner/cli/paddle_files.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>

#include <algorithm>
#include <fstream>
#include <utility>

#include "tuner/command/command.h"
#include "tuner/plan/extrapolation.h"
#include "tuner/record/paddle_history.h"
#include "tuner/record/score_scale.h"
#include "tuner/text/display.h"
#include "tuner/text/files.h"

namespace partune::tuner {
namespace {

bool has_failed(const storage::Trial& trial) {
  return trial.counts() && trial.result && trial.result->outcome != search::Outcome::kOk;
}

std::string best_line(const SweepState& state, const search::Standing& best) {
  return render_best_line(state.run.metric_name, state.trials(),
                          ScoreScale(state.run, state.trials()).as_measured({{best}}));
}

// A trial's name without its number, batch and accumulation steps.
std::string strategy_name(const search::Config& config) {
  if (!config.has_layout()) return config.summary();
  std::string name = trial_name(0, config, 0);
  const std::size_t steps = name.find("_AccStep");
  if (steps != std::string::npos) name.erase(steps, name.find('_', steps + 1) - steps);
  return name.substr(name.find("_DP") + 1);
}

HistoryExtras extras_of(const Sweep& sweep, const storage::Reader& store) {
  HistoryExtras extras{sweep.plan().estimated_memory_mib};
  // The flag makes Paddle log its allocated peak after every operator.
  const launcher::Environment& environment = sweep.allocation().share().options.environment;
  if (!launcher::lookup(environment, "FLAGS_log_memory_stats").value_or("").empty()) {
    extras.allocated_peak_mib = [&store](const storage::Trial& trial) {
      return store.series_peak(trial.id, "memory_allocated_mib");
    };
  }
  return extras;
}

}  // namespace

PaddleFiles::PaddleFiles(const Sweep& sweep, const storage::Reader& store)
    : sweep_(sweep),
      files_(sweep.files()),
      extras_(extras_of(sweep, store)),
      log_(std::make_shared<spdlog::logger>(
          "auto_tuner", std::make_shared<spdlog::sinks::basic_file_sink_st>(files_.tuner_log(),
                                                                            /*truncate=*/true))) {
  log_->set_pattern("%Y-%m-%d %H:%M:%S,%e - %n - INFO - %v");
  log_->flush_on(spdlog::level::info);
  log_->set_error_handler([this](const std::string& message) {
    if (!std::exchange(has_warned_, true)) warn(message);
  });
  std::int64_t ruled_out_count = 0;
  for (const auto& rule : sweep.plan().ruled_out) ruled_out_count += rule.second;
  log_->info("{} tasks are pruned before launching.", ruled_out_count);
  log_->info("Launch {} tasks by auto tuner: ", sweep.plan().problem.candidates.size());
}

void PaddleFiles::trial_started(const SweepState& /*state*/, const storage::Trial& trial) {
  log_->info("Launch task: job_id auto_tuner_{}, log_dir {}", trial.id, trial.log_dir);
}

void PaddleFiles::trial_ended(const SweepState& state, const storage::Trial& trial) {
  log_->info("Task: job_id auto_tuner_{}, log_dir {} ended in {:.2f}s", trial.id, trial.log_dir,
             trial.result->duration_s);
  const auto counted = std::ranges::count_if(state.trials(), &storage::Trial::counts);
  log_->info(
      "Auto Tuner Schedule: [{}/{}], Pruned nums {}, Error nums {}, Error info {}, Remaining time "
      "{:.2f} min",
      std::min(counted + state.pruned_count, state.run.candidate_count), state.run.candidate_count,
      state.pruned_count, std::ranges::count_if(state.trials(), has_failed),
      has_failed(trial) ? trial.evidence.line : "None",
      state.estimated_seconds_left.value_or(0) / 60);
  if (state.leader()) log_->info("Current best config: {}", best_line(state, *state.leader()));
  if (!append_to_history(state, trial)) write_history(state);
}

void PaddleFiles::pruned(std::span<const search::RuledOut> candidates) {
  for (const search::RuledOut& each : candidates) {
    log_->info("Strategy {} has been pruned that {}", strategy_name(each.config),
               printable(each.reason));
  }
}

void PaddleFiles::search_ended(const SweepState& state) {
  write_history(state);
  log_->info("AutoTuner ended in {:.2f}s.", state.run.search_s);
}

void PaddleFiles::launching_best(const SweepState& state) {
  log_->info("Launch best cfg: {}", best_line(state, state.ranking().standings.front()));
}

// Sorting the file anew takes time with every row. Where that would show beside the trials' own
// time, rows are added at the end until it has been earned.
bool PaddleFiles::append_to_history(const SweepState& state, const storage::Trial& trial) {
  constexpr double kRowsAlwaysSorted = 64;
  constexpr double kTrialTimeToSortARowS = 0.002;
  unsorted_s_ += trial.result->duration_s;
  const double rows = state.trials().size();
  if (rows <= kRowsAlwaysSorted || unsorted_s_ >= rows * kTrialTimeToSortARowS) return false;
  const std::vector trials{trial};
  const search::Ranking ranking = search::rank_candidates(storage::history_of(trials), {});
  const std::string csv = render_history_csv(state.run.metric_name, trials, ranking, extras_);
  std::error_code unreadable;
  if (header_.empty() || !csv.starts_with(header_) ||
      !std::filesystem::is_regular_file(files_.history_csv(), unreadable)) {
    return false;
  }
  try {
    own_rows_.add(trials);
  } catch (const std::runtime_error&) {
    return false;  // writing in full says what is wrong
  }
  std::ofstream file(files_.history_csv(), std::ios::app);
  return !(file << csv.substr(header_.size()) << std::flush).fail();
}

void PaddleFiles::write_history(const SweepState& state) {
  try {
    own_rows_.add(state.trials());
    const std::string& metric = state.run.metric_name;
    const search::Ranking ranking =
        ScoreScale(state.run, state.trials()).as_measured(state.ranking());
    HistoryExtras extras = extras_;
    const auto target = sweep_.kind().extrapolate(sweep_.spec(), state.run, state.trials());
    if (target)
      extras.last_cells = [&](const storage::Trial& trial) { return target->cells(trial); };
    const std::string csv = render_history_csv(metric, state.trials(), ranking, extras);
    write_file_atomically(files_.history_csv(), csv);
    header_ = csv.substr(0, csv.find('\n') + 1);
    unsorted_s_ = 0;
    if (!target) return;
    write_file_atomically(
        files_.enhanced_csv(),
        render_standings_csv(metric, state.trials(), target->by_estimate(ranking), extras));
  } catch (const std::runtime_error& error) {
    if (!std::exchange(has_warned_, true)) warn(error.what());
  }
}

}  // namespace partune::tuner

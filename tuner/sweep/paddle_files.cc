#include "tuner/sweep/paddle_files.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>

#include <algorithm>
#include <utility>

#include "tuner/files.h"
#include "tuner/report/paddle_history.h"
#include "tuner/report/score_scale.h"
#include "tuner/sweep/modes/extrapolation.h"
#include "tuner/text.h"
#include "tuner/trial/command.h"

namespace partune::tuner {
namespace {

bool has_failed(const storage::Trial& trial) {
  return trial.counts() && trial.result && trial.result->outcome != search::Outcome::kOk;
}

search::Ranking measured_ranking(const SweepState& state) {
  return ScoreScale(state.run, state.trials).as_measured(state.ranking);
}

std::string best_line(const SweepState& state) {
  return render_best_line(state.run.metric_name, state.trials, measured_ranking(state));
}

// A trial's name without its number, batch and accumulation steps.
std::string strategy_name(const search::Config& config) {
  std::string name = trial_name(0, config, 0);
  const std::size_t steps = name.find("_AccStep");
  if (steps != std::string::npos) name.erase(steps, name.find('_', steps + 1) - steps);
  return name.substr(name.find("_DP") + 1);
}

}  // namespace

PaddleFiles::PaddleFiles(SweepFiles files, const Spec& spec, const Plan& plan)
    : files_(std::move(files)),
      spec_(spec),
      extras_{plan.estimated_memory_mib},
      log_(std::make_shared<spdlog::logger>(
          "auto_tuner", std::make_shared<spdlog::sinks::basic_file_sink_st>(files_.tuner_log(),
                                                                            /*truncate=*/true))) {
  log_->set_pattern("%Y-%m-%d %H:%M:%S,%e - %n - INFO - %v");
  log_->flush_on(spdlog::level::info);
  log_->set_error_handler([this](const std::string& message) {
    if (!std::exchange(has_warned_, true)) warn(message);
  });
  std::int64_t ruled_out_count = 0;
  for (const auto& rule : plan.ruled_out) ruled_out_count += rule.second;
  log_->info("{} tasks are pruned before launching.", ruled_out_count);
  log_->info("Launch {} tasks by auto tuner: ", plan.problem.candidates.size());
}

void PaddleFiles::trial_started(const SweepState& /*state*/, const storage::Trial& trial) {
  log_->info("Launch task: job_id auto_tuner_{}, log_dir {}", trial.id, trial.site.log_dir);
}

void PaddleFiles::trial_ended(const SweepState& state, const storage::Trial& trial) {
  log_->info("Task: job_id auto_tuner_{}, log_dir {} ended in {:.2f}s", trial.id,
             trial.site.log_dir, trial.result->duration_s);
  const auto counted = std::ranges::count_if(state.trials, &storage::Trial::counts);
  log_->info(
      "Auto Tuner Schedule: [{}/{}], Pruned nums {}, Error nums {}, Error info {}, Remaining time "
      "{:.2f} min",
      std::min(counted + state.pruned_count, state.run.candidate_count), state.run.candidate_count,
      state.pruned_count, std::ranges::count_if(state.trials, has_failed),
      has_failed(trial) ? trial.evidence.line : "None",
      state.estimated_seconds_left.value_or(0) / 60);
  if (!state.ranking.standings.empty()) log_->info("Current best config: {}", best_line(state));
  write_history(state);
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
  log_->info("Launch best cfg: {}", best_line(state));
}

void PaddleFiles::write_history(const SweepState& state) {
  try {
    own_rows_.add(state.trials);
    const std::string& metric = state.run.metric_name;
    const search::Ranking ranking = measured_ranking(state);
    if (spec_.runs_replicas()) {
      const Extrapolation target(*spec_.dp_estimation, state.run, state.trials);
      HistoryExtras extras = extras_;
      extras.last_cells = [&](const storage::Trial& trial) { return target.cells(trial); };
      write_file_atomically(files_.history_csv(),
                            render_history_csv(metric, state.trials, ranking, extras));
      write_file_atomically(
          files_.enhanced_csv(),
          render_standings_csv(metric, state.trials, target.by_estimate(ranking), extras));
    } else {
      write_file_atomically(files_.history_csv(),
                            render_history_csv(metric, state.trials, ranking, extras_));
    }
  } catch (const std::runtime_error& error) {
    if (!std::exchange(has_warned_, true)) warn(error.what());
  }
}

}  // namespace partune::tuner

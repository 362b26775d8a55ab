#include "tuner/report/status.h"

#include <fmt/core.h>

#include <algorithm>

#include "storage/records.h"
#include "tuner/report/caveats.h"
#include "tuner/report/json_report.h"
#include "tuner/report/not_run.h"
#include "tuner/report/price.h"
#include "tuner/report/wording.h"
#include "tuner/text/outline.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

void count_trials(SweepStatus& status) {
  const Report& report = status.report;
  double total_s = 0;
  for (const storage::Trial& trial : report.trials) {
    if (trial.result) {
      ++status.outcomes[std::string(to_string(trial.result->outcome))];
      ++status.finished_count;
      total_s += trial.result->duration_s;
    } else if (report.is_running(trial)) {
      status.running_ids.push_back(trial.id);
    }
  }
  if (status.finished_count == 0 || report.has_finished()) return;
  const double trial_s = total_s / status.finished_count;
  double left_s = trial_s * report.run.trials_left;
  for (const std::int64_t id : status.running_ids)
    left_s -= std::min(trial_s, report.duration_s(report.trial(id)));
  status.seconds_left = std::max(left_s, 0.0) / std::max<std::size_t>(status.running_ids.size(), 1);
}

std::string state_text(const Report& report) {
  if (report.state == kStillRunning) return fmt::format("running ({})", report.holder.value_or(""));
  if (report.state == kKilled) return "killed, or its machine was lost; the same command goes on";
  if (report.state == kUnfinished) return "unfinished when this copy was made";
  std::string text = fmt::format("{} ({})", report.state, report.run.ending_reason);
  if (report.state == storage::kRunInterrupted) text += "; the same command goes on";
  if (report.has_finished() && report.holder)
    text += fmt::format("; the winner is running ({})", *report.holder);
  return text;
}

}  // namespace

SweepStatus read_status(const std::filesystem::path& database) {
  SweepStatus status{read_report(database)};
  status.pruned_count = count_left_out(status.report);
  count_trials(status);
  return status;
}

std::string render_text(const SweepStatus& status) {
  const Report& report = status.report;
  std::vector<std::string> outcomes;
  outcomes.reserve(status.outcomes.size());
  for (const auto& [outcome, count] : status.outcomes)
    outcomes.push_back(fmt::format("{} {}", count, outcome));
  Section section{
      .title = fmt::format("{}: {}", report.database.string(), state_text(report)),
      .facts = {{"Trials", fmt::format("{} done{}", status.finished_count,
                                       outcomes.empty() ? "" : " (" + join(outcomes, ", ") + ")")},
                {"Space", fmt::format("{}, of which the {} search has left out {}",
                                      count_of(report.run.candidate_count, "candidate"),
                                      report.run.algorithm, status.pruned_count)},
                {"Spent", format_duration(report.search_s) + ", " +
                              describe_cost(report.gpu_hours, report.run)}}};
  if (status.seconds_left) {
    section.facts.push_back(
        {"Left", fmt::format("about {}, {}", count_of(report.run.trials_left, "trial"),
                             format_duration(*status.seconds_left))});
  }
  for (const std::int64_t id : status.running_ids) {
    const storage::Trial& trial = report.trial(id);
    section.facts.push_back(
        {"Running", fmt::format("trial {}, {}, for {}", id, trial.config.summary(),
                                format_duration(report.duration_s(trial)))});
  }
  if (const search::Standing* best = report.winner()) {
    section.facts.push_back(
        {report.has_finished() ? "Winner" : "Best so far",
         fmt::format("{} (trial {}), {} {}", report.label(best->config), best->typical_trial_id,
                     format_score(best->score, best->score_error), report.run.metric_name)});
  }
  if (report.closest()) section.facts.push_back({"Closest", describe_closest(report)});
  for (std::string& warning : caveats(report))
    section.facts.push_back({"Warning", std::move(warning)});
  return to_text({.sections = {section}});
}

Json to_json(const SweepStatus& status) {
  const Report& report = status.report;
  Json running = Json::array();
  for (const std::int64_t id : status.running_ids) {
    const storage::Trial& trial = report.trial(id);
    running.push_back(
        {{"id", id}, {"config", to_json(trial.config)}, {"elapsed_s", report.duration_s(trial)}});
  }
  return {{"format", kJsonFormat},
          {"database", report.database.string()},
          {"state", report.state},
          {"reason", or_null(report.run.ending_reason)},
          {"holder", or_null(report.holder)},
          {"algorithm", report.run.algorithm},
          {"candidates", report.run.candidate_count},
          {"pruned", status.pruned_count},
          {"trials_done", status.finished_count},
          {"outcomes", status.outcomes},
          {"running", running},
          {"trials_left", report.run.trials_left},
          {"seconds_left", or_null(status.seconds_left)},
          {"search_s", report.search_s},
          {"gpu_hours", report.gpu_hours},
          {"best", best_json(report)}};
}

}  // namespace partune::tuner

#include "tuner/report/progress.h"

#include <fmt/core.h>

#include <algorithm>

#include "search/strategy/pay_off.h"
#include "tuner/text/display.h"

namespace partune::tuner {
namespace {

std::string describe_running(const Report& report) {
  std::string text = fmt::format("This report was written on {}.", format_time(report.read_unix_s));
  std::int64_t left = report.run.trials_left;
  for (const storage::Trial& trial : report.trials) {
    if (!report.is_running(trial)) continue;
    --left;
    text += fmt::format(" Trial {} had been running for {}.", trial.id,
                        format_duration(report.duration_s(trial)));
  }
  if (left > 0)
    text += fmt::format(" About {} to come.",
                        count_of(left, "more trial") + (left == 1 ? " was" : " were"));
  return text;
}

}  // namespace

Section unfinished_section(const Report& report) {
  const std::string reason =
      report.run.ending_reason.empty() ? "" : "The reason: " + report.run.ending_reason + ". ";
  if (report.state == kStillRunning)
    return {"This sweep is still running", describe_running(report)};
  if (report.state == storage::kRunFailed)
    return {"This sweep gave up", reason + "Mend that, and run the same command again."};
  if (report.state == storage::kRunInterrupted)
    return {"This sweep was interrupted before it finished",
            reason + "Run the same command to go on."};
  if (report.state == kKilled)
    return {"This sweep was killed before it finished, or its machine was lost",
            "Run the same command to go on."};
  if (report.state == kUnfinished)
    return {"This sweep had not finished when its record was copied",
            "It may still be running. `partune status` on the original tells."};
  return {};
}

std::optional<std::string> describe_early_stop(const Report& report) {
  if (!report.has_finished()) return std::nullopt;
  for (const char* limit : {"task_limit", "max_search_time", "max_gpu_hours"}) {
    const auto untried = report.pruned_counts.find(limit);
    if (untried != report.pruned_counts.end()) {
      return fmt::format(
          "the search stopped early because of {0}, with {1} untried, so a faster one may exist; "
          "raise {0} "
          "and run the same command to go on",
          limit, count_of(untried->second, "candidate"));
    }
    if (report.run.ending_reason.starts_with(limit)) {
      return fmt::format(
          "the search stopped early because of {0}, before its best result was confirmed; raise "
          "{0} "
          "and run the same command to go on",
          limit);
    }
  }
  if (report.run.ending_reason.starts_with(search::kNotWorthATrial)) {
    return "the search stopped early because the job is too short to repay more trials, so faster "
           "settings may exist; if you will run the job often, say how often with --runs, or give "
           "its real length with --planned_steps";
  }
  return std::nullopt;
}

std::string headline_of(const Report& report) {
  if (report.winner() != nullptr) return report.has_finished() ? "Winner" : "Best so far";
  const bool is_over = report.has_finished() || report.state == storage::kRunFailed;
  if (!report.ranking.standings.empty())
    return is_over ? "No trial met the requirements" : "No trial has met the requirements yet";
  if (is_over) return "No trial succeeded";
  const auto has_result = [](const storage::Trial& each) { return each.result.has_value(); };
  return std::ranges::any_of(report.trials, has_result) ? "No trial has succeeded yet"
                                                        : "No trial has finished yet";
}

}  // namespace partune::tuner

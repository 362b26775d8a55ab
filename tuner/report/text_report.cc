#include <fmt/core.h>

#include <algorithm>

#include "tuner/report/report.h"
#include "tuner/report/wording.h"
#include "tuner/text.h"

namespace partune::tuner {
namespace {

std::string row(std::string_view label, const std::string& text) {
  return fmt::format("  {:<11}{}\n", label, text);
}

std::string winner_rows(const Report& report, const search::Standing& winner) {
  std::string text = fmt::format("Winner: {} (trial {})\n", winner.config.summary(), winner.typical_trial_id);
  text += row("Score", fmt::format("{} {}", format_score(winner.score, winner.score_error), report.run.metric_name));
  if (report.ranking.margin) {
    text += row("Margin", fmt::format("{}, {}", describe_margin(*report.ranking.margin),
                                      report.ranking.standings[1].config.summary()));
  }
  if (winner.peak_memory_mib) text += row("Memory", format_memory(*winner.peak_memory_mib));
  if (!winner.within_memory_limit) {
    text += row("Warning", "no trial is known to leave `buffer` free; this one used the least memory");
  }
  if (winner.memory_growing) text += row("Warning", "its memory was still growing when it ended");
  if (!report.best_launches.empty()) text += row("Command", shell_join(report.best_command()));
  text += row("Run again", "partune reproduce " + shell_quote(report.database.string()));
  return text;
}

std::string trial_rows(const Report& report) {
  std::size_t width = 0;
  for (const storage::Trial& trial : report.trials) width = std::max(width, trial.config.summary().size());
  std::string text = "\nTrials\n";
  for (const storage::Trial& trial : report.trials) {
    text += fmt::format("{:>5}  {:<{}}  {:<14}  {}\n", trial.id, trial.config.summary(), width,
                        trial.result ? to_string(trial.result->outcome) : "unfinished",
                        describe_result(trial));
  }
  return text;
}

std::string pruned_rows(const Report& report) {
  std::map<std::string, std::vector<const search::RuledOut*>> by_rule;
  for (const search::RuledOut& each : report.pruned) by_rule[each.rule].push_back(&each);
  std::string text = by_rule.empty() ? "" : "\nNot run\n";
  for (const auto& [rule, members] : by_rule) {
    text += fmt::format("{:>5}  {}, such as {}: {}\n", members.size(), rule,
                        members.front()->config.summary(), members.front()->reason);
  }
  return text;
}

}  // namespace

std::string render_headline(const Report& report) {
  std::string text = report.winner() ? winner_rows(report, *report.winner()) : "No trial succeeded.\n";
  text += row("Search", fmt::format("{} trials over {} candidates in {}; {}", report.trials.size(),
                                    report.run.candidate_count, format_duration(report.search_s),
                                    report.run.ending.empty() ? "not finished" : report.run.ending_reason));
  for (const auto& note : report.run.notes) text += row("Note", note.second);
  return printable(text);
}

std::string render_text(const Report& report) {
  return render_headline(report) + printable(trial_rows(report) + pruned_rows(report));
}

}  // namespace partune::tuner

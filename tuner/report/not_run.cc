#include "tuner/report/not_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "search/space/rules.h"
#include "tuner/text/csv.h"
#include "tuner/text/display.h"

namespace partune::tuner {
namespace {

constexpr std::size_t kMostListedUnasked = 30;

std::string reason_of_rule(const std::string& rule) {
  const std::string reason = search::describe_rule(rule, {});
  return reason != rule
             ? reason
             : "it breaks a constraint of the tuner file or of its preset; `partune plan` names it";
}

}  // namespace

std::vector<RuleGroup> rule_groups(const Report& report) {
  std::map<std::string, RuleGroup> by_rule;
  for (const search::RuledOut& each : report.pruned) {
    RuleGroup& group = by_rule[each.rule];
    if (group.count++ == 0) group.example = &each;
  }
  // Only the first of those that static rules remove are stored one by one.
  for (const auto* counts : {&report.pruned_counts, &report.static_rule_counts}) {
    if (report.is_filtered) break;
    for (const auto& [rule, count] : *counts) by_rule[rule].count = count;
  }
  std::vector<RuleGroup> groups;
  groups.reserve(by_rule.size());
  for (const auto& [rule, group] : by_rule)
    groups.push_back({rule, group.count,
                      group.example ? group.example->reason : reason_of_rule(rule), group.example});
  std::ranges::stable_partition(groups, [&](const RuleGroup& group) {
    return !report.static_rule_counts.contains(group.rule);
  });
  return groups;
}

std::int64_t count_untried(const Report& report) {
  if (report.has_finished()) return 0;
  std::set<std::string> tried;
  for (const storage::Trial& trial : report.trials) {
    if (!trial.out_of_space) tried.insert(trial.config.identity());
  }
  return std::max<std::int64_t>(
      0, report.run.candidate_count - std::ssize(tried) - count_left_out(report));
}

std::int64_t count_left_out(const Report& report) {
  std::int64_t sum = 0;
  for (const auto& [rule, count] : report.pruned_counts) {
    if (!report.static_rule_counts.contains(rule) && rule != "same_command") sum += count;
  }
  return sum;
}

std::string describe_untried(const Report& report) {
  const std::int64_t count = count_untried(report);
  if (count == 0) return "";
  return fmt::format("The search has not come to {} yet, so {} not listed.",
                     count_of(count, "candidate"), count == 1 ? "it is" : "they are");
}

Section not_run_section(const Report& report) {
  Section section{.title = "Not run", .columns = {{"Count", true}, {"For example"}, {"Why"}}};
  if (!report.pruned.empty() && !report.lists_not_run)
    section.remark =
        "`partune report --not_run` lists each with its reason, and --where NAME=VALUE finds some "
        "of them.";
  if (const std::int64_t count = count_untried(report); count > 0 && !report.is_filtered)
    section.rows.push_back({std::to_string(count), "", "the search has not come to them yet"});
  for (const RuleGroup& group : rule_groups(report)) {
    section.rows.push_back({std::to_string(group.count),
                            group.example ? report.label(group.example->config) : "",
                            group.reason});
  }
  return section;
}

Section not_run_list_section(const Report& report) {
  Section section{.title = "Each configuration that was not run",
                  .columns = {{"Configuration"}, {"Why"}}};
  if (!report.lists_not_run && !report.is_filtered) return section;
  if (report.lists_not_run || (report.pruned.empty() && report.listed.empty())) {
    const std::string untried = describe_untried(report);
    section.remark = (!untried.empty()        ? untried + " "
                      : report.pruned.empty() ? "There is none on record. "
                                              : "") +
                     "partune does not list values that the tuner file does not offer, layouts "
                     "that do not use every GPU, "
                     "or settings that only repeat another candidate.";
  }
  for (const search::RuledOut& each : report.pruned) {
    if (!report.lists_not_run && section.rows.size() == kMostListedUnasked) {
      section.remark = fmt::format("These are the first {} of {}; --not_run lists them all.",
                                   kMostListedUnasked, report.pruned.size());
      break;
    }
    section.rows.push_back({report.label(each.config), each.reason});
  }
  return section;
}

std::string render_not_run_csv(const Report& report) {
  const std::vector<std::string> dimensions = report.dimension_names();
  std::vector<search::Value> cells(dimensions.begin(), dimensions.end());
  cells.insert(cells.end(), {"rule", "reason"});
  std::string csv = csv_line(cells);
  for (const search::RuledOut& each : report.pruned) {
    cells.clear();
    for (const std::string& name : dimensions) cells.push_back(each.config.get(name));
    cells.insert(cells.end(), {each.rule, each.reason});
    csv += csv_line(cells);
  }
  return csv;
}

}  // namespace partune::tuner

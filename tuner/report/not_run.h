// The configurations that a sweep did not run, and why.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tuner/report/report.h"
#include "tuner/text/outline.h"

namespace partune::tuner {

struct RuleGroup {
  std::string rule;
  std::int64_t count = 0;
  std::string reason;  // the rule's, or the example's if each has its own
  const search::RuledOut* example = nullptr;
};

// Those of the search first, then the static ones. They point into the report.
std::vector<RuleGroup> rule_groups(const Report& report);

std::int64_t count_left_out(const Report& report);  // the candidates that the search ruled out

// The candidates that an unfinished sweep has neither tried nor ruled out. The record only counts
// them.
std::int64_t count_untried(const Report& report);
std::string describe_untried(const Report& report);  // empty if there is none

Section not_run_section(const Report& report);       // a row for each rule
Section not_run_list_section(const Report& report);  // a row for each, if the user asked for them

std::string render_not_run_csv(const Report& report);

}  // namespace partune::tuner

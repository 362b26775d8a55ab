// A trial as named fields, and choosing trials by them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tuner/report/report.h"

namespace partune::tuner {

// id and place, the dimensions, and then the result: the columns of the CSV report.
std::vector<std::string> field_names(const Report& report);
search::Value field_value(const Report& report, const storage::Trial& trial,
                          const std::string& name);

struct Selection {
  std::vector<std::string> where;  // "mp_degree=2,4", "score>100"; all must hold
  std::string sort;                // "FIELD", "FIELD:asc" or "FIELD:desc"
  std::optional<std::int64_t> top;
};

// Narrows and orders report.listed, and narrows report.pruned. Throws InputError.
void select(const Selection& selection, Report& report);

}  // namespace partune::tuner

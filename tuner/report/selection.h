// A trial as named fields, and choosing trials by them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tuner/report/report.h"

namespace partune::tuner {

struct Selection {
  std::vector<std::string> where;  // "mp_degree=2,4", "score>100"; all must hold
  std::string sort;                // "FIELD", "FIELD:asc" or "FIELD:desc"
  std::optional<std::int64_t> top;
};

// Narrows and orders report.listed, and narrows report.pruned. Throws InputError.
void select(const Selection& selection, Report& report);

}  // namespace partune::tuner

// What the JSON forms of reports, comparisons and statuses have in common.
#pragma once

#include "tuner/report/report.h"
#include "tuner/text/json.h"

namespace partune::tuner {

inline constexpr int kJsonFormat = 1;

Json best_json(const Report& report);      // null without a winner
Json baseline_json(const Report& report);  // null unless the user's own settings ran

}  // namespace partune::tuner

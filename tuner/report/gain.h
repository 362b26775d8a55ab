// What the sweep did for the user, against the settings that they ran before.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tuner/record/user_command.h"
#include "tuner/report/report.h"

namespace partune::tuner {

// Everything here is empty without a baseline or without a winner.

// "1.41x faster than your command (1.37 to 1.45); 50,000 steps take 31 h less", or why there is no
// such figure.
std::string describe_gain(const Report& report);

// "1,414 ± 42 ips over 3 trials, against 500 ± 15 with your settings over 2"; empty if those won.
std::string describe_scores(const Report& report);

std::string format_gain(const Report& report);  // "1.41x", for a table

// Or else the settings that its command states, and that the user's has by default.
std::vector<SettingChange> winners_changes(const Report& report, bool only_restated = false);
std::string describe(const SettingChange& change);  // "--micro-batch-size 1 -> 2"

struct Saving {
  std::int64_t steps = 0;  // of the real training
  double seconds = 0;
};
std::optional<Saving> time_saved(const Report& report);

// The steps after which the winner has saved as much time as the search took.
std::optional<double> steps_to_pay_back(const Report& report);

}  // namespace partune::tuner

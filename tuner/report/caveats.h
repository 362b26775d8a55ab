// What a reader should know before trusting a sweep's winner. Each line names the key that changes
// the rule behind it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tuner/report/report.h"

namespace partune::tuner {

// Why the candidate cannot win, or deserves a second look; empty if nothing does.
std::vector<std::string> remarks_on(const search::Standing& standing);

// "keeps p99_ms <= 300 (it reached 250)", for each requirement; empty without any.
std::string describe_figures(const Report& report, const search::Standing& standing);

// The candidate that came nearest to the requirements, if none met them; otherwise empty.
std::string describe_closest(const Report& report);

// Each is something to act on.
std::vector<std::string> caveats(const Report& report);

// The candidates that scored better than the winner, a line for each reason why they lost all the
// same. Those that cannot train are among the caveats.
std::vector<std::string> faster_losers(const Report& report);

// The candidates that might have won, had their trials given a score; a line for each reason.
std::vector<std::string> unmeasured_rivals(const Report& report);

// What the margin's interval rests on, and what was corrected.
std::string describe_noise(const Report& report);

// Other load on the hosts, if it has widened the gain's interval, or else the margin's, by more
// than that (see Margin::load_allowance).
std::optional<std::string> describe_load(const Report& report, double least_allowance = 0);

// The standings whose loss is in question, and then the sound one with the longest curve.
std::vector<const search::Standing*> loss_curves_to_show(const Report& report);
const storage::Trial& longest_trial(const Report& report, const search::Standing& standing);

}  // namespace partune::tuner

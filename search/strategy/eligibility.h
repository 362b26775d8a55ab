// Which candidates are the user's training and will run to its end, and the last trials that tell.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "search/strategy/ranking.h"

namespace partune::search {

using Successes = std::span<const Observation* const>;  // of one candidate

// Fills in each standing's loss_fault, differences and rehearsal. `trials` lie beside the
// standings.
void judge_training(std::span<const Successes> trials, const Observation* baseline,
                    const Goal& goal, std::vector<Standing>& standings);

// Once the search is over: a rerun of the user's settings, if a faster candidate may differ from
// them only by chance.
std::optional<Decision> due_rerun(const History& history, const Ranking& ranking, const Goal& goal);

// After that: a rehearsal of the leader, or of the user's settings to compare it with.
std::optional<Decision> due_rehearsal(const Ranking& ranking);

}  // namespace partune::search

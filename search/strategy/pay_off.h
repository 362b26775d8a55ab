// Whether one more trial is worth its time to the real training.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "search/strategy/ranking.h"
#include "search/strategy/strategy.h"

namespace partune::search {

inline constexpr std::string_view kNotWorthATrial = "another trial cannot pay for itself";

// A reason that starts with kNotWorthATrial, if the trial would take longer than it saves.
// `expected_saving` is a share of the leader's time.
std::optional<std::string> reason_not_to_pay(const Problem& problem, const History& history,
                                             const Budget& budget, const Standing& leader,
                                             double expected_saving);

// Whether the search has already taken longer than the user's own training would.
bool has_outlasted_training(const Problem& problem, const History& history, const Budget& budget);

}  // namespace partune::search

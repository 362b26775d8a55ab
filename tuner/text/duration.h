// A length of time as people type it.
#pragma once

#include <optional>
#include <string_view>

namespace partune::tuner {

inline constexpr std::string_view kDurationHint = "seconds, or a time such as 90s, 10m or 1h30m";

std::optional<double> parse_duration_s(std::string_view text);  // never negative

}  // namespace partune::tuner

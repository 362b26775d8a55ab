// Words and numbers as people type them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "launcher/text.h"

namespace partune::tuner {

using launcher::join;
using launcher::to_bool;
using launcher::to_lower;
using launcher::trim;

std::optional<double> parse_number(std::string_view text);  // finite; "4", "+4.0", "1e3", "1_000"

// The known name that `name` is most likely a slip for, if any is close.
std::optional<std::string> nearest_name(std::string_view name, std::span<const std::string> known);

// "; did you mean NAME?", or nothing.
std::string suggestion(std::string_view name, std::span<const std::string> known);

}  // namespace partune::tuner

#pragma once

#include <string_view>

namespace partune::launcher {

// The fewest letters to add, drop or replace.
std::size_t edit_distance(std::string_view from, std::string_view to);

}  // namespace partune::launcher

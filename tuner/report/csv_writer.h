// CSV that a spreadsheet shows rather than runs.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "search/space/config.h"

namespace partune::tuner {

bool looks_like_formula(std::string_view text);

// With its newline. Null is an empty cell, and text that looks like a formula gains an apostrophe.
std::string csv_line(const std::vector<search::Value>& cells);

}  // namespace partune::tuner

// Environment variables as a value.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace partune::launcher {

using Environment = std::map<std::string, std::string>;

Environment current_environment();
std::optional<std::string> lookup(const Environment& environment, const std::string& name);

std::vector<std::string> assignments(const Environment& environment);  // NAME=value

// The top's variables replace the base's.
void overlay(Environment& base, const Environment& top);

}  // namespace partune::launcher

// Each of our parsers behind one signature. A target returns for any input, be it accepted or
// refused in the documented way; any other exception, or a crash, is a fault.
#pragma once

#include <span>
#include <string_view>

namespace partune::fuzz {

struct Target {
  std::string_view name;  // also of its folder in cases/
  void (*run)(std::string_view input);
};

std::span<const Target> targets();

}  // namespace partune::fuzz

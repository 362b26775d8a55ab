#pragma once

#include <string_view>

namespace partune::tuner {

std::string_view version();

}  // namespace partune::tuner

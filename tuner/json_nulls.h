// What is absent is null in our JSON.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "tuner/config_json.h"

namespace partune::tuner {

template <typename Held>
Json or_null(const std::optional<Held>& value) {
  return value ? Json(*value) : Json();
}

inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

}  // namespace partune::tuner

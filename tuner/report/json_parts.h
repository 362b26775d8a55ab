// What the JSON forms of reports, comparisons and statuses have in common.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "tuner/config_json.h"
#include "tuner/report/report.h"

namespace partune::tuner {

inline constexpr int kJsonFormat = 1;

template <typename Held>
Json or_null(const std::optional<Held>& value) {
  return value ? Json(*value) : Json();
}

inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json best_json(const Report& report);  // null without a winner

}  // namespace partune::tuner

// The JSON that partune writes.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "storage/json_columns.h"

namespace partune::tuner {

using storage::compact_json;
using storage::Json;
using storage::to_json;

// Indented, with a final newline. Invalid UTF-8 is replaced.
inline std::string dump_json(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

// Parsing and copying recurse, so other people's JSON must be shallow. Throws std::exception.
inline Json parse_shallow(std::string_view text, int most_depth) {
  return Json::parse(text, [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > most_depth) throw std::invalid_argument("it is nested too deeply");
    return true;
  });
}

template <typename Held>
Json or_null(const std::optional<Held>& value) {
  return value ? Json(*value) : Json();
}

inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

}  // namespace partune::tuner

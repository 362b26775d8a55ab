// Configurations in JSON output.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "search/space/config.h"

namespace partune::tuner {

using Json = nlohmann::ordered_json;

Json to_json(const search::Value& value);
Json to_json(const search::Config& config);

// Indented, with a final newline. Invalid UTF-8 is replaced.
std::string dump_json(const Json& json);

}  // namespace partune::tuner

// The values that are stored as JSON objects, so that a new dimension or field needs no migration.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "search/space/config.h"
#include "search/space/workload.h"
#include "search/strategy/training.h"

namespace partune::storage {

using Json = nlohmann::ordered_json;

Json to_json(const search::Value& value);
Json to_json(const search::Config& config);
Json to_json(const search::Training& training);
std::string compact_json(const Json& json);  // on one line, with invalid UTF-8 replaced

std::string to_column(const search::Config& config);
std::string to_column(const search::ModelShape& model);
std::string to_column(const search::Hardware& hardware);
std::string to_column(const search::Training& training);

// These throw std::exception for text that the above did not write.
void from_column(const std::string& text, search::Config& config);
void from_column(const std::string& text, search::ModelShape& model);
void from_column(const std::string& text, search::Hardware& hardware);
void from_column(const std::string& text, search::Training& training);

}  // namespace partune::storage

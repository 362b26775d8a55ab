#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace partune::launcher {

// A file that holds one JSON object, in UTF-8. Throws UsageError, calling the file
// `what`.
nlohmann::json read_json_object(const std::string& path, const std::string& what);

}  // namespace partune::launcher

// Settings that a Python function returns, which the command names as --module M --config F.
#pragma once

#include <filesystem>

#include "storage/records.h"

namespace partune::tuner {

// If the launch has assignments among its edits: writes a module in that folder whose function
// makes them after it has called the user's, and has the launch name that. Throws InputError.
void wrap_config_function(const std::filesystem::path& folder, const std::string& python_path,
                          storage::Launch& launch);

}  // namespace partune::tuner

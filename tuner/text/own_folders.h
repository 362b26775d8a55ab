// The folders that we make, which stay out of git and, where they may hold secrets, out of sight.
#pragma once

#include <filesystem>

namespace partune::tuner {

// Of the folder that holds private views. A script's is there before its sweep's folder is set up.
inline constexpr const char* kViewsSuffix = "_partune_views";

// Both return whether they made the folder. One that exists may be the user's, and stays as it is.

// For a sweep's folder. It reports no failure, since whatever writes there next does.
bool make_ignored_folder(const std::filesystem::path& folder);

// For logs and copies: only its owner can enter it. Throws std::filesystem::filesystem_error.
bool make_private_folder(const std::filesystem::path& folder);

}  // namespace partune::tuner

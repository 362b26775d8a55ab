// Whole-file reading and writing, with errors that name the file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace partune::tuner {

// Those that read see the files as the job does (launcher/confine/job_sight.h).
bool is_readable_file(const std::filesystem::path& path);
std::uintmax_t size_of_file(const std::filesystem::path& path);  // the largest value if it is gone

// Throws InputError, also for a larger file.
std::string read_file(const std::filesystem::path& path, std::optional<std::size_t> most_mib = {});

// Readers see the old content or the new, never a part. Creates missing folders, and keeps the
// permissions of a file that it replaces unless `mode` is given. Throws std::runtime_error.
void write_file_atomically(const std::filesystem::path& path, std::string_view content,
                           std::optional<std::filesystem::perms> mode = {});

inline constexpr auto kPrivateMode =
    std::filesystem::perms::owner_read | std::filesystem::perms::owner_write;

// For a copy of that file; kPrivateMode if it is gone.
std::filesystem::perms mode_of(const std::filesystem::path& original);

// 16 hexadecimal digits (FNV-1a). It tells that content has changed, but does not resist forgery.
std::string checksum(std::string_view content);

}  // namespace partune::tuner

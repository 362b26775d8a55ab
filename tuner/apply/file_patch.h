// New content for the user's files: shown as a diff, or written.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace partune::tuner {

struct PatchedFile {
  std::string before;  // byte for byte
  std::string after;
};
using FilePatch = std::map<std::filesystem::path, PatchedFile>;  // by paths without links

// `edited` has come from read_text_file(), and gets back the original's byte order mark and line
// endings.
std::string in_bytes_of(std::string_view original, std::string_view edited);

// For `git apply` or `patch -p1` in that folder. It has less context where that would show a
// withheld value.
std::string unified_diff(const FilePatch& patch, const std::filesystem::path& folder);

// Writes all the files or none, and keeps their modes, owners and links. Throws InputError if one
// has changed meanwhile or is read-only, and std::runtime_error if writing fails.
void write_patch(const FilePatch& patch);

}  // namespace partune::tuner

// Text is UTF-8, and no other encoding is guessed at.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace partune::tuner {

// The file's text without a byte order mark, and with "\n" for every line ending. Bytes that are
// not UTF-8 stay, since a comment may hold any. Throws InputError, also for a binary or larger
// file.
std::string read_text_file(const std::filesystem::path& path, std::size_t most_mib);

// The start of the text, up to its first byte that is not UTF-8.
std::string_view valid_start(std::string_view text);
inline bool is_utf8(std::string_view text) { return valid_start(text).size() == text.size(); }

std::size_t count_characters(std::string_view text);  // or bytes, if it is not UTF-8

// For JSON's escapes. Nothing if there is half a surrogate pair.
std::optional<std::string> from_utf16(std::u16string_view units);

}  // namespace partune::tuner

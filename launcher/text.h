// Small string helpers.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace partune::launcher {

std::string_view trim(std::string_view text);  // of spaces at either end, no-break ones included
std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);

// The trimmed items, empty ones left out.
std::vector<std::string> split(std::string_view text, char separator = ',');
std::string join(std::span<const std::string> items, std::string_view separator = ",");
bool is_listed(std::string_view word, std::string_view list);  // of items between commas

std::string file_name(std::string_view path);  // what follows the last slash

// Nothing unless the whole text, spaces aside, is the value.
std::optional<int> to_int(std::string_view text);
std::optional<double> to_double(std::string_view text);
std::optional<bool> to_bool(std::string_view text);  // true, t, yes, y, on, 1 and their opposites

// A command that a POSIX shell reads back as these words.
std::string command_text(std::span<const std::string> words);

// The fewest letters to add, drop or replace.
std::size_t edit_distance(std::string_view from, std::string_view to);

}  // namespace partune::launcher

// Text for people: figures in words, and other people's text made safe to show or to paste.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace partune::tuner {

// Valid UTF-8 without control characters, newlines and tabs aside, so that it can neither steer a
// terminal nor break a JSON writer.
std::string printable(std::string_view text);

// Words as a POSIX shell reads them back unchanged. A reference to a withheld value becomes
// "$NAME".
std::string shell_quote(std::string_view word);
std::string shell_join(std::span<const std::string> words);

// The start of a line that fails in a shell which lacks one of these variables; empty for none.
std::string shell_guard(std::span<const std::string> names);

// One line on stderr, without any withheld value.
void say(std::string_view line);
void warn(std::string_view message);

std::string format_number(double value);                              // "12,345" or "4.741"
std::string format_error(double error);                               // "0.021"
std::string format_score(double score, std::optional<double> error);  // "4.741 ± 0.021"
std::string format_memory(double mib);                                // "812 MiB" or "25.5 GiB"
std::string format_duration(double seconds);  // "4.2 s", "3 min 05 s", "2 h 10 min"
std::string format_change(double fraction);   // "+4.2%"
std::string format_time(double unix_s);       // "2025-03-01 14:05 UTC"
std::string count_of(std::int64_t count, std::string_view noun);  // "1 trial", "2 trials"

}  // namespace partune::tuner

// Making other people's text safe to show or to paste.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace partune::tuner {

// Valid UTF-8 without control characters, newlines and tabs aside, so that it can neither steer a
// terminal nor break a JSON writer.
std::string printable(std::string_view text);

// Words as a POSIX shell reads them back unchanged.
std::string shell_quote(std::string_view word);
std::string shell_join(std::span<const std::string> words);

// One line on stderr.
void warn(std::string_view message);

}  // namespace partune::tuner

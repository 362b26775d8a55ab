// The launcher's own messages, on stderr and in Paddle's format. Safe from any thread.
#pragma once

#include <string>
#include <string_view>

namespace partune::launcher {

enum class LogLevel { kDebug, kInfo, kWarning, kError, kCritical };

void set_log_level(LogLevel lowest_shown);

// Every message, the output of a dry run and each list of a worker's variables passes through it
// from now on.
using LogFilter = std::string (*)(std::string_view message);
void set_log_filter(LogFilter filter);
std::string filtered(std::string_view message);

// Control characters other than newlines and tabs are shown as "?".
void log_debug(std::string_view message);
void log_info(std::string_view message);
void log_warning(std::string_view message);
void log_error(std::string_view message);

}  // namespace partune::launcher

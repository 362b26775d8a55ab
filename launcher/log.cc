#include "launcher/log.h"

#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <atomic>
#include <string>

namespace partune::launcher {
namespace {

std::atomic<LogLevel> threshold = LogLevel::kInfo;
std::atomic<LogFilter> log_filter = nullptr;

spdlog::sinks::sink& console() {
  // Never destroyed: a detached thread may still log while the process exits.
  static auto* const sink = [] {
    auto* made = new spdlog::sinks::stderr_sink_mt;
    made->set_pattern("LAUNCH %n %Y-%m-%d %H:%M:%S,%e %v");
    return made;
  }();
  return *sink;
}

// The level's name takes the logger's place in the pattern, as spdlog's own are in lower case.
void write(LogLevel level, const char* level_name, std::string_view message) {
  if (level < threshold) return;
  std::string text = filtered(message);
  std::ranges::replace_if(
      text, [](unsigned char c) { return (c < 0x20 && c != '\n' && c != '\t') || c == 0x7f; }, '?');
  console().log(spdlog::details::log_msg(level_name, spdlog::level::info, text));
}

}  // namespace

void set_log_level(LogLevel lowest_shown) { threshold = lowest_shown; }
void set_log_filter(LogFilter filter) { log_filter = filter; }

std::string filtered(std::string_view message) {
  const LogFilter filter = log_filter;
  return filter ? filter(message) : std::string(message);
}

void log_debug(std::string_view message) { write(LogLevel::kDebug, "DEBUG", message); }
void log_info(std::string_view message) { write(LogLevel::kInfo, "INFO", message); }
void log_warning(std::string_view message) { write(LogLevel::kWarning, "WARNING", message); }
void log_error(std::string_view message) { write(LogLevel::kError, "ERROR", message); }

}  // namespace partune::launcher

#include "tuner/text/display.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <set>

#include "launcher/text.h"
#include "tuner/text/mask.h"

namespace partune::tuner {
namespace {

// The length of the printable character that starts the text; 0 if there is none.
std::size_t printable_length(std::string_view text) {
  const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(text[at]); };
  const unsigned lead = byte(0);
  if (lead < 0x80) return (lead >= 0x20 && lead != 0x7f) || lead == '\n' || lead == '\t' ? 1 : 0;
  const std::size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (std::size_t at = 1; at < length; ++at) {
    if ((byte(at) & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte(at) & 0x3fU);
  }
  // Below these lie the C1 controls and the over-long encodings.
  const char32_t lowest = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= lowest && code <= 0x10ffff && !surrogate ? length : 0;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string clean;
  clean.reserve(text.size());
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    clean += length == 0 ? "\uFFFD" : text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return clean;
}

std::string shell_quote(std::string_view word) {
  std::string quoted;
  for (const auto& [text, is_name] : split_at_references(word))
    quoted += is_name ? "\"$" + text + "\"" : launcher::command_text({&text, 1});
  return quoted;
}

std::string shell_join(std::span<const std::string> words) {
  std::vector<std::string> quoted(words.size());
  std::ranges::transform(words, quoted.begin(), shell_quote);
  return launcher::join(quoted, " ");
}

std::string shell_guard(std::span<const std::string> names) {
  std::string guard;
  for (const std::string& name : std::set(names.begin(), names.end()))
    guard += fmt::format("${{{}:?}}", name);
  return guard.empty() ? "" : "test \"" + guard + "\" && ";
}

void say(std::string_view line) { std::fputs((printable(masked(line)) + "\n").c_str(), stderr); }

void warn(std::string_view message) { say(fmt::format("partune: warning: {}", message)); }

std::string format_number(double value) {
  if (std::abs(value) < 1000 || !(std::abs(value) < 1e15)) return fmt::format("{:.4g}", value);
  std::string digits = fmt::format("{:.0f}", std::abs(value));
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
  return value < 0 ? "-" + digits : digits;
}

std::string format_error(double error) {
  return error < 9.95 ? fmt::format("{:.2g}", error) : format_number(std::round(error));
}

std::string format_score(double score, std::optional<double> error) {
  if (!error || *error <= 0) return format_number(score);
  return fmt::format("{} ± {}", format_number(score), format_error(*error));
}

std::string format_memory(double mib) {
  return mib < 10'000 ? fmt::format("{:.0f} MiB", mib) : fmt::format("{:.1f} GiB", mib / 1024);
}

std::string format_duration(double seconds) {
  const long long whole = std::llround(seconds);
  if (whole < 60) return fmt::format("{:.1f} s", seconds);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

std::string format_change(double fraction) {
  return std::abs(fraction) < 0.0005 ? "0.0%" : fmt::format("{:+.1f}%", 100 * fraction);
}

std::string format_time(double unix_s) {
  const auto whole = static_cast<std::time_t>(std::clamp(unix_s, 0.0, 1e11));
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M UTC", gmtime_r(&whole, &parts));
  return text.data();
}

std::string count_of(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_number(count), noun, count == 1 ? "" : "s");
}

}  // namespace partune::tuner

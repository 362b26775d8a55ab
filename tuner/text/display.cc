#include "tuner/text/display.h"

#include <fmt/core.h>
#include <utf8.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <set>

#include "launcher/text.h"
#include "tuner/text/mask.h"

namespace partune::tuner {

std::string printable(std::string_view text) {
  if (std::ranges::all_of(text, [](char byte) { return byte >= ' ' && byte <= '~'; }))
    return std::string(text);  // nearly every cell of a large report
  const auto is_control = [](char32_t code) {
    return (code < ' ' && code != '\n' && code != '\t') || (code >= 0x7f && code < 0xa0);
  };
  std::u32string codes = utf8::utf8to32(utf8::replace_invalid(text));
  std::ranges::replace_if(codes, is_control, U'\uFFFD');
  return utf8::utf32to8(codes);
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

#include "tuner/text/spelling.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "launcher/text.h"

namespace partune::tuner {

std::optional<double> parse_number(std::string_view text) {
  std::string digits(trim(text));
  std::erase(digits, '_');
  const char* const end = digits.data() + digits.size();
  double number = 0;
  const auto parsed =
      std::from_chars(digits.data() + (digits.starts_with('+') ? 1 : 0), end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end || !std::isfinite(number)) return std::nullopt;
  return number;
}

std::optional<std::string> nearest_name(std::string_view name, std::span<const std::string> known) {
  constexpr std::size_t kShortestStem = 2;
  constexpr std::size_t kLongestName = 100;
  if (name.size() > kLongestName) return std::nullopt;
  std::optional<std::string> nearest;
  const std::size_t tolerated = std::max<std::size_t>(2, name.size() * 2 / 5);
  std::size_t least = tolerated + 1;
  for (const std::string& candidate : known) {
    const bool is_cut_short = name.size() >= kShortestStem && candidate.starts_with(name);
    const std::size_t distance =
        std::min(launcher::edit_distance(to_lower(name), to_lower(candidate)),
                 is_cut_short ? tolerated : std::string::npos);
    if (distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

std::string suggestion(std::string_view name, std::span<const std::string> known) {
  const std::optional<std::string> nearest = nearest_name(name, known);
  return nearest ? "; did you mean " + *nearest + "?" : "";
}

}  // namespace partune::tuner

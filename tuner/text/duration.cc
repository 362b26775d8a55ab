#include "tuner/text/duration.h"

#include <re2/re2.h>

#include <string>

#include "tuner/text/spelling.h"

namespace partune::tuner {

std::optional<double> parse_duration_s(std::string_view text) {
  if (const auto seconds = parse_number(text)) return *seconds >= 0 ? seconds : std::nullopt;
  static const RE2 part(R"((\d+\.?\d*|\.\d+) *(d(?:ays?)?|h(?:ours?)?|m(?:in)?|s(?:ec)?) *)");
  const std::string lower = to_lower(trim(text));
  re2::StringPiece rest(lower);
  double total_s = 0;
  double number = 0;
  for (std::string unit; RE2::Consume(&rest, part, &number, &unit);)
    total_s += number * (unit[0] == 'd' ? 86400 : unit[0] == 'h' ? 3600 : unit[0] == 'm' ? 60 : 1);
  return rest.empty() && !lower.empty() ? std::optional(total_s) : std::nullopt;
}

}  // namespace partune::tuner

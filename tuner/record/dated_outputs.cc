#include "tuner/record/dated_outputs.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "tuner/invocation/line.h"
#include "tuner/invocation/names.h"
#include "tuner/record/job_inputs.h"
#include "tuner/text/display.h"
#include "tuner/text/mask.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

constexpr const char* kStampVariable = "started";

struct DateStamp {
  std::string text;
  std::string format;  // for `date`
  bool is_utc = false;
};

// The longest in the value that spells this minute, or its day, with any signs between the parts.
DateStamp stamp_of_minute(const std::string& value, const std::tm& time) {
  const int year = time.tm_year + 1900;
  const RE2 pattern(fmt::format(
      R"((?:^|\D)((?:({}|{:02})([-_.]?))?{:02}([-_.]?){:02})"
      R"((?:([-_.T/ ]?){:02}([-_.:]?){:02}(?:([-_.:]?)(\d\d))?())?)(?:$|[^-_.:T\d]|[-_.:T](?:$|\D)))",
      year, year % 100, time.tm_mon + 1, time.tm_mday, time.tm_hour, time.tm_min));
  std::array<re2::StringPiece, 10> parts;
  if (!pattern.Match(value, 0, value.size(), RE2::UNANCHORED, parts.data(), parts.size()))
    return {};
  const auto part = [&](int index) { return std::string(parts[index]); };
  const bool has_time = parts[9].data() != nullptr;
  if (parts[2].empty() && !has_time) return {};
  std::string format = parts[2].empty() ? "" : parts[2].size() == 2 ? "%y" : "%Y";
  format += part(3) + "%m" + part(4) + "%d";
  if (has_time) format += part(5) + "%H" + part(6) + "%M";
  if (!parts[8].empty()) format += part(7) + "%S";
  return {part(1), format};
}

// A script's early lines may take a while. What the user has typed may well be an earlier run's
// folder, to resume from, unless their shell has only just worked it out.
DateStamp fresh_stamp_in(const std::string& value, const storage::Run& run) {
  const std::string typed = join(run.settings.typed.words, " ");
  const bool is_typed = typed.empty() || typed.find(value) != std::string::npos;
  const int most_minutes = is_typed ? 1 : 15;
  DateStamp best;
  if (without_dates(value) == value && !RE2::PartialMatch(value, R"(\d{4}\D\d{4})")) return best;
  std::int64_t unix_s = 0;
  if (RE2::PartialMatch(value, R"((?:^|\D)(\d{10})(?:$|\D))", &unix_s) &&
      std::abs(run.started_unix_s - unix_s) < 60 * most_minutes)
    return {std::to_string(unix_s), "%s"};
  for (int minutes = 0; minutes <= most_minutes; ++minutes) {
    const auto moment = static_cast<std::time_t>(run.started_unix_s - 60 * minutes);
    for (const bool is_utc : {false, true}) {
      std::tm time{};
      is_utc ? gmtime_r(&moment, &time) : localtime_r(&moment, &time);
      DateStamp stamp = stamp_of_minute(value, time);
      stamp.is_utc = is_utc;
      if (stamp.text.size() > best.text.size() && !(is_typed && stamp.format.ends_with("%d")))
        best = std::move(stamp);
    }
  }
  return best;
}

// The values of a line's outputs, by their names.
storage::Facts outputs_on(const Words& args, const storage::Run& run) {
  storage::Facts outputs;
  for (const LineEntry& entry : split_line(args)) {
    if (names_output(entry.name, run.settings.writing.output_options))
      outputs[entry.name] = entry.first_value().text;
  }
  return outputs;
}

}  // namespace

bool names_output(const std::string& name, std::span<const std::string> output_options) {
  static const RE2 usual(
      R"((.*[._])?((out|output|save|log|logging|work|tensorboard|run|exp)_?(dir|path|folder)|)"
      R"((run|exp|experiment|job|wandb)[._]name)|out|output|save)");
  const auto is_it = [&](const std::string& option) { return key_matches(name, option); };
  return std::ranges::any_of(output_options, is_it) ||
         RE2::FullMatch(to_lower(plain_name(name)), usual);
}

std::string unfreeze_dates(const storage::Run& run, Words& args, storage::Facts& variables) {
  // After a resumption, the winner's command has the date of an earlier run than this one.
  storage::Facts latest = outputs_on(run.settings.typed.job_args, run);
  storage::Facts outputs = outputs_on(args, run);
  for (const auto& [name, value] : variables) {
    if (names_output(name, {})) outputs[name] = value;
  }
  std::optional<DateStamp> first;
  for (const auto& [name, value] : outputs) {
    const std::string& newest = latest.try_emplace(name, value).first->second;
    const DateStamp stamp = fresh_stamp_in(newest, run);
    const std::size_t at = newest.find(stamp.text);
    if (stamp.text.empty() || (first && first->format != stamp.format) ||
        value.compare(0, at, newest, 0, at) != 0)
      continue;
    first = stamp;
    // Other words may name something in that folder.
    const std::string dated = value.substr(0, at + stamp.text.size());
    const auto unfreeze = [&](std::string& text) {
      const std::size_t start = text.starts_with(dated) ? 0 : text.find("=" + dated) + 1;
      if (text.compare(start, dated.size(), dated) == 0)
        text.replace(start + at, stamp.text.size(), reference_to(kStampVariable));
    };
    std::ranges::for_each(args, unfreeze);
    for (auto& [variable, text] : variables) unfreeze(text);
  }
  return first ? fmt::format("{}=$(date {}{}) && ", kStampVariable, first->is_utc ? "-u " : "",
                             shell_quote("+" + first->format))
               : "";
}

}  // namespace partune::tuner

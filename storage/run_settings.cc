#include "storage/run_settings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <sstream>

namespace partune::storage {
namespace {

using Texts = std::vector<std::string>;

// In the order of ValueSource.
constexpr std::string_view kSourceNames[] = {"inherited", "read", "given", "script"};
constexpr std::string_view kGeneratedMark = "generated ";

// Released names never change. A name that ends in a space is followed by a key or a position.
void each_setting(RunSettings& settings, auto& rows) {
  auto& [measuring, writing, line, digests, typed, script_sources, inputs, price] = settings;
  rows.one("gpu_hour_price", price);
  rows.one("metric_regex", measuring.metric_regex);
  rows.one("metric_file", measuring.metric_file);
  rows.one("metric_average_window", measuring.metric_average_window);
  rows.one("step_unit", measuring.step_unit);
  rows.one("min_steps", measuring.min_steps);
  rows.one("long_trial_steps", measuring.long_trial_steps);
  rows.one("long_trial_s", measuring.long_trial_s);
  rows.one("time_limit_s", measuring.time_limit_s);
  rows.one("early_stop", measuring.early_stop);
  rows.one("no_hang_detection", measuring.ignores_hangs);
  rows.keyed("echo_regex ", measuring.echoes, &Measuring::Echo::regex);
  rows.keyed("echo_expr ", measuring.echoes, &Measuring::Echo::expected);

  rows.joined("output_options", writing.output_options, ',');
  rows.one("keep_trial_output", writing.keeps_trial_output);
  rows.joined("writable", writing.writable, '\n');
  rows.one("script_writes_files", writing.script_writes_files);

  rows.one("command_head", line.head);
  rows.joined("command_head_needs", line.head_needs, ',');
  rows.numbered("command_tool_arg ", line.tool_args);
  rows.one("command_folder", line.folder);
  rows.joined("command_unsets", line.unset, ',');
  rows.keyed("command_variable ", line.variables, std::identity());
  rows.joined("variables_read", line.variables_read, ',');
  rows.keyed("default ", line.defaults, std::identity());

  rows.one("salt", digests.salt);
  rows.keyed("withheld ", digests.values, std::identity());
  rows.keyed("defining_digest ", digests.defining, std::identity());

  rows.numbered("typed_word ", typed.words);
  rows.keyed("typed_variable ", typed.variables, std::identity());
  rows.one("typed_folder", typed.folder);
  rows.one("typed_job", typed.named_job);
  rows.joined("varied_names", typed.varied, ',');
  rows.numbered("own_argument ", typed.job_args);

  rows.one("script_sources", script_sources);
  rows.keyed("input ", inputs, std::identity());
}

// A field at its default has no row, and a switch that is on has a row without a value.
struct SettingWriter {
  static std::string text_of(const std::string& text) { return text; }
  static std::string text_of(bool /*on*/) { return ""; }
  template <typename Number>
  static std::string text_of(const std::optional<Number>& number) {
    return fmt::to_string(*number);
  }
  static std::string text_of(const Digests::OfValue& value) {
    return fmt::format("{} {}", kSourceNames[static_cast<int>(value.source)], value.digest);
  }
  static std::string text_of(const InputStamp& stamp) {
    return fmt::format("{}{}", stamp.is_generated ? kGeneratedMark : "", stamp.content);
  }

  template <typename Field>
  void one(const char* name, const Field& field) {
    if (field != Field{}) rows[name] = text_of(field);
  }
  void joined(const char* name, const Texts& items, char separator) {
    one(name, fmt::format("{}", fmt::join(items, std::string(1, separator))));
  }
  void keyed(const char* prefix, const auto& by_key, auto part) {
    for (const auto& [key, value] : by_key) rows[prefix + key] = text_of(std::invoke(part, value));
  }
  void numbered(const char* prefix, const Texts& items) {
    for (std::size_t at = 0; at < items.size(); ++at)
      rows[fmt::format("{}{:06}", prefix, at)] = items[at];
  }

  Facts rows;
};

struct SettingReader {
  static void parse(const std::string& text, std::string& field) { field = text; }
  static void parse(const std::string& /*text*/, bool& on) { on = true; }
  static void parse(const std::string& text, std::optional<double>& real) {
    real = std::stod(text);
  }
  static void parse(const std::string& text, std::optional<std::int64_t>& whole) {
    whole = std::stoll(text);
  }
  static void parse(const std::string& text, Digests::OfValue& value) {
    const std::size_t space = text.find(' ');
    const auto* source = std::ranges::find(kSourceNames, text.substr(0, space));
    if (source != std::end(kSourceNames))
      value.source = static_cast<ValueSource>(source - kSourceNames);
    value.digest = text.substr(space + 1);
  }
  static void parse(const std::string& text, InputStamp& stamp) {
    stamp.is_generated = text.starts_with(kGeneratedMark);
    stamp.content = text.substr(stamp.is_generated ? kGeneratedMark.size() : 0);
  }

  void one(const char* name, auto& field) const {
    if (const auto row = rows.find(name); row != rows.end()) parse(row->second, field);
  }
  void joined(const char* name, Texts& items, char separator) const {
    std::istringstream stream(rows.contains(name) ? rows.at(name) : "");
    for (std::string item; std::getline(stream, item, separator);) items.push_back(item);
  }
  void keyed(const std::string& prefix, auto& by_key, auto part) const {
    for (auto row = rows.lower_bound(prefix); row != rows.end() && row->first.starts_with(prefix);
         ++row)
      parse(row->second, std::invoke(part, by_key[row->first.substr(prefix.size())]));
  }
  void numbered(const char* prefix, Texts& items) const {
    Facts by_position;
    keyed(prefix, by_position, std::identity());
    for (const auto& [position, item] : by_position) items.push_back(item);
  }

  const Facts& rows;
};

}  // namespace

Facts to_rows(RunSettings settings) {
  SettingWriter writer;
  each_setting(settings, writer);
  return std::move(writer.rows);
}

RunSettings settings_from_rows(const Facts& rows) {
  RunSettings settings;
  const SettingReader reader{rows};
  each_setting(settings, reader);
  return settings;
}

}  // namespace partune::storage

#include "tuner/adopt/command_values.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>

#include "search/space/expression.h"
#include "tuner/command/hydra_config.h"
#include "tuner/command/script_args.h"
#include "tuner/command/script_text.h"
#include "tuner/command/settings.h"
#include "tuner/spec/variant_values.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using Place = GivenValue::Place;
using search::Value;

// `where` has the place, the holder and the section of them all.
void add_members(const Node& object, const std::string& prefix, const GivenValue& where,
                 std::vector<GivenValue>& given) {
  for (const Node& member : object.children) {
    GivenValue& added = given.emplace_back(where);
    added.name = prefix + member.key;
    if (!member.is_null())
      added.value = member.is_scalar() ? typed_value(member.text) : to_compact_json(member);
    if (member.is_object()) add_members(member, prefix + member.key + ".", where, given);
  }
}

void add_words(const Words& args, std::vector<GivenValue>& given) {
  std::vector<WordSetting> settings = settings_in(args);
  std::ranges::reverse(settings);  // the last one wins
  for (const WordSetting& setting : settings) {
    const Node& first = setting.first_value();
    const bool is_bare = first.kind == Node::Kind::kBool;
    given.push_back(
        {.place = !setting.is_flag ? Place::kOverride
                  : is_bare        ? Place::kBareFlag
                                   : Place::kFlag,
         .name = setting.is_flag ? setting.name : setting.key,
         .value = typed_value(first.is_scalar() ? first.text : to_compact_json(first))});
  }
  for (const WordSetting& setting : settings) {
    if (setting.value.is_object())
      add_members(setting.value, "", {.place = Place::kJsonWord, .holder = setting.key}, given);
  }
}

void add_file(const SourceFile& file, const std::string& prefix, std::vector<GivenValue>& given) {
  const std::string& section = file.section;
  const Node& root = file.document.root;
  add_members(section.empty() ? root : *root.find(section.substr(0, section.size() - 1)), prefix,
              {.place = Place::kFile, .holder = file.path, .section = section}, given);
}

// Of a Python list such as "([0]*3+[1]*58)"; null for anything else. With each list in it replaced
// by the sum of its zeros, it is plain arithmetic.
Value count_zeros(const std::string& pattern) try {
  if (!RE2::FullMatch(pattern, R"([\d,+*()\[\] ]*\][\d+*() ]*)")) return {};
  std::string sum;
  bool is_in_list = false;
  for (const char letter : pattern) {
    if (letter == '[' || letter == ']') {
      is_in_list = letter == '[';
      sum += is_in_list ? "(0" : ")";
    } else if (!is_in_list) {
      sum += letter;
    } else if (letter == '0') {
      sum += "+1";
    }
  }
  return search::Expression(sum, {}).evaluate({{}, {}, {}});
} catch (const std::invalid_argument&) {
  return {};
}

}  // namespace

Value typed_value(const std::string& word) {
  if (const std::optional<double> number = parse_number(word)) {
    const bool is_whole = *number == std::floor(*number) && std::abs(*number) < 1e15;
    return is_whole ? Value(static_cast<std::int64_t>(*number)) : Value(*number);
  }
  const std::string lower = to_lower(word);
  if (lower == "true" || lower == "false") return lower == "true";
  return lower == "null" || word == "None" ? Value{} : Value(word);
}

CommandValues::CommandValues(const std::string& script, Words args,
                             launcher::Environment environment)
    : args_(std::move(args)),
      environment_(std::move(environment)),
      script_text_(script + "\n" + read_script(script).text) {
  add_words(args_, given_);
  ArgumentFiles files("");
  files.follow(args_);
  unreadable_.assign(files.unreadable().begin(), files.unreadable().end());
  // As in LightningCLI's `--trainer trainer.yaml`, a file may hold one section of the settings.
  for (std::size_t at = 1; at < args_.size(); ++at) {
    const auto named = files.named_by(args_[at]);
    if (!named || !RE2::FullMatch(args_[at - 1], "--(trainer|data|model)")) continue;
    add_file(files.files()[named->first], args_[at - 1].substr(2) + ".", given_);
  }
  std::vector<std::size_t> by_precedence = files.recipes();
  for (std::size_t at = 0; at < files.files().size(); ++at) {
    if (files.files()[at].is_settings && std::ranges::count(by_precedence, at) == 0)
      by_precedence.push_back(at);
  }
  for (const std::size_t at : by_precedence) add_file(files.files()[at], "", given_);
  // Of Hydra's files, only the sections that the lightning preset knows how to override.
  for (const Node& setting : read_hydra_config(script, args_).settings) {
    const bool is_plain =
        setting.is_scalar() && !setting.is_null() && setting.text.find("${") == std::string::npos;
    if (is_plain && (setting.key.starts_with("data.") || setting.key.starts_with("trainer.")))
      given_.push_back({Place::kOverride, setting.key, {}, typed_value(setting.text)});
  }
  // torchtitan takes each key of its TOML file as a flag too.
  if (!has_flag(args_, "job.config_file")) return;
  for (const auto& [path, text] : files.foreign_files()) {
    for (const Node& setting : settings_in_text(text, /*is_code=*/false).children)
      given_.push_back({Place::kFlag, "--" + setting.key, {}, typed_value(setting.text)});
  }
}

std::optional<GivenValue> CommandValues::find(const std::string& name) const {
  const auto found = std::ranges::find_if(
      given_, [&](const GivenValue& each) { return names_option(each.name, name); });
  if (found != given_.end()) return *found;
  if (name != launcher::to_upper(name) || !environment_.contains(name)) return std::nullopt;
  return GivenValue{Place::kVariable, name, {}, typed_value(environment_.at(name))};
}

std::vector<GivenValue> CommandValues::find_by_last_part(const std::string& name) const {
  std::vector<GivenValue> found;
  for (const GivenValue& each : given_) {
    const std::string_view whole = each.name;
    const bool ends_so = whole.size() > name.size() &&
                         whole[whole.size() - name.size() - 1] == '.' &&
                         same_option(whole.substr(whole.size() - name.size()), name);
    const auto is_overruled = [&](const GivenValue& earlier) {
      return same_option(earlier.name, whole);
    };
    if (ends_so && std::ranges::none_of(found, is_overruled)) found.push_back(each);
  }
  return found;
}

std::vector<std::string> CommandValues::names() const {
  std::vector<std::string> all;
  all.reserve(given_.size());
  for (const GivenValue& each : given_) all.push_back(without_dashes(spelt_out(each.name)));
  return all;
}

// "a|b", "a|b:-default", "a|b~pattern", "stages:a" or "zeros:a".
Value CommandValues::reference(const std::string& text) const {
  if (std::string count, name; RE2::FullMatch(text, R"((stages|zeros):(\w.*))", &count, &name)) {
    const std::optional<GivenValue> given = find(name);
    if (!given) return {};
    const std::string pattern = search::to_text(given->value);
    return count == "stages" ? Value(count_stages(pattern)) : count_zeros(pattern);
  }
  const std::size_t end = std::min({text.find('~'), text.find(":-"), text.size()});
  Value value;
  for (const std::string& name : launcher::split(text.substr(0, end), '|')) {
    const std::optional<GivenValue> given = find(name);
    value = name == "script"                         ? script_text_
            : given && given->value != Value("auto") ? given->value
                                                     : Value{};
    if (!search::is_null(value)) break;
  }
  const auto* word = std::get_if<std::string>(&value);
  if (const auto flag = word ? parse_boolean(*word) : std::nullopt; flag && text[end] != '~')
    value = *flag;
  if (end == text.size()) return value;
  if (text[end] == ':') return search::is_null(value) ? typed_value(text.substr(end + 2)) : value;
  const RE2 pattern(text.substr(end + 1), RE2::Quiet);
  if (!pattern.ok()) throw std::invalid_argument(pattern.error());
  return !search::is_null(value) && RE2::PartialMatch(search::to_text(value), pattern);
}

// Each ${...} becomes a setting of its own, so that no text of the user's is ever parsed.
Value CommandValues::evaluate(const std::string& formula, const search::Config& known) const try {
  search::Config settings = known;
  std::string text = formula;
  for (std::size_t at = 0; (at = text.find("${")) != std::string::npos;) {
    const std::size_t end = text.find('}', at);
    if (end == std::string::npos) throw std::invalid_argument("a ${ is not closed");
    const std::string name = fmt::format("given_{}", settings.extras().size());
    settings.set(name, reference(text.substr(at + 2, end - at - 2)));
    text.replace(at, end - at + 1, name);
  }
  Words extras;
  for (const search::Setting& extra : settings.extras()) extras.push_back(extra.name);
  const search::ModelShape model;
  const search::Hardware hardware;
  return search::Expression(text, extras).evaluate({settings, model, hardware});
} catch (const std::invalid_argument& error) {
  throw InputError(
      fmt::format("the preset's formula \"{}\" cannot be used: {}", formula, error.what()));
}

}  // namespace partune::tuner

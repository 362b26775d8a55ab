#include "tuner/command/knob_targets.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <utility>

#include "tuner/invocation/names.h"
#include "tuner/invocation/python_config.h"
#include "tuner/invocation/questions.h"
#include "tuner/spec/knob_table.h"

namespace partune::tuner {
namespace {

using search::Value;

// The parser's options of one name, such as --amp and --no-amp.
KnobTarget declared_target(const std::string& name,
                           const std::vector<search::DeclaredOption>& options,
                           const Invocation& command) {
  KnobTarget target{.name = as_in_knob_table(name), .is_new = true};
  bool takes_value = false;
  for (const search::DeclaredOption& option : options) {
    if (option.flags.empty()) continue;
    const auto is_given = [&](const std::string& flag) {
      return std::ranges::any_of(command.line(), [&](const LineEntry& entry) {
        return entry.form == LineEntry::Form::kFlag && same_option(entry.name, flag);
      });
    };
    const auto given = std::ranges::find_if(option.flags, is_given);
    const std::string& flag = given != option.flags.end()
                                  ? *given
                                  : *std::ranges::max_element(option.flags, {}, &std::string::size);
    target.is_new &= given == option.flags.end();
    target.own = json_value(option.value);
    if (!option.switches_to.empty()) {
      if (given != option.flags.end() || !takes_value)
        target.switches.push_back({flag, json_value(option.switches_to)});
    } else if (!std::exchange(takes_value, true)) {
      target.place = {Place::kFlag, flag};
      target.choices = option.choices;
    }
  }
  return target;
}

}  // namespace

Value json_value(const std::string& json) {
  return json.starts_with('"') ? Value(json.substr(1, json.size() - 2)) : typed_value(json);
}

bool KnobTarget::can_take(const Value& value) const {
  const bool has_switch = std::ranges::count(switches, value, &search::Setting::value) > 0;
  return (!place.name.empty() || has_switch || !is_new) &&
         (choices.empty() || std::ranges::count(choices, search::to_text(value)) > 0);
}

void KnobTarget::write(Value value, const std::optional<std::string>& home, Draft& draft) const {
  const bool* is_on = std::get_if<bool>(&value);
  if (is_on != nullptr && search::as_number(own)) value = std::int64_t{*is_on};
  if (is_new && home) return draft.set_option(name, Node::from_value(value), Operands::kOne, home);
  const bool takes_value = !place.name.empty();
  for (const auto& [flag, result] : switches) {
    draft.set({Place::kFlag, flag}, Node::from_value(!takes_value && result == value),
              {Operands::kNone});
  }
  if (!follows_flag.empty() && !draft.has_flag(follows_flag))
    draft.set({Place::kFlag, follows_flag}, Node::from_value(true), {Operands::kNone});
  if (takes_value) draft.set(place, Node::from_value(value), {});
}

std::int64_t count_in(const KnobTarget& target) {
  const double number = search::as_number(target.own).value_or(0);
  return number >= 1 && number < 1e9 && number == std::floor(number) ? std::llround(number) : 0;
}

std::vector<KnobTarget> list_targets(const Invocation& command,
                                     const search::ScriptOptions& script) {
  const auto declares = [&](const std::string& flag) {
    return std::ranges::any_of(script.options, [&](const search::DeclaredOption& option) {
      return std::ranges::any_of(option.flags, std::bind_front(same_option, flag));
    });
  };
  std::vector<KnobTarget> targets;
  for (const GivenSetting& given : command.settings()) {
    if (!given.value.is_scalar() || !may_be_knob(given.name, script.origins) ||
        (given.place.form == Place::kFlag && declares(given.name)))
      continue;
    KnobTarget& target = targets.emplace_back(
        KnobTarget{as_in_knob_table(given.name), given.place, typed_value(given.value)});
    if (!given.is_bare_flag) continue;
    target.switches = {{given.name, true}};
    target.place = {};
  }
  Words names;
  std::map<std::string, std::vector<search::DeclaredOption>> by_name;
  for (const search::DeclaredOption& option : script.options)
    by_name[names.emplace_back(name_of(option))].push_back(option);
  for (const std::string& name : names) {
    if (std::ranges::count(targets, as_in_knob_table(name), &KnobTarget::name) == 0)
      targets.push_back(declared_target(name, by_name[name], command));
  }
  const auto add_overrides = [&](const std::vector<GivenSetting>& settings,
                                 const std::string& flag) {
    for (const GivenSetting& given : settings) {
      const std::string name = as_in_knob_table(given.name);
      if (given.value.is_scalar() && may_be_knob(name, script.origins) &&
          std::ranges::count(targets, name, &KnobTarget::name) == 0)
        targets.push_back({.name = name,
                           .place = given.place,
                           .own = typed_value(given.value),
                           .follows_flag = flag});
    }
  };
  add_overrides(settings_of_script_variables(command), "");
  for (const search::DeclaredOption& option : script.options) {
    if (takes_overrides(option.name))
      add_overrides(settings_of_python_config(command, option.flags.front()), option.flags.front());
  }
  return targets;
}

search::Origins with_origins_by_value(search::Origins origins, const Invocation& command,
                                      std::span<const search::DeclaredOption> options,
                                      const search::Probed& probed, std::size_t cards) {
  if (probed.passes <= 1) return origins;
  std::map<std::string, Value> values;  // where a name has two, the first overrules the other
  for (const auto& settings : {command.settings(), settings_of_script_variables(command)}) {
    for (const GivenSetting& given : settings) {
      if (given.value.is_scalar())
        values.emplace(as_in_knob_table(given.name), typed_value(given.value));
    }
  }
  for (const search::DeclaredOption& option : options) {
    // The parser names those of the line, which may be spelt otherwise there.
    for (const std::string& flag : option.flags) {
      if (as_in_knob_table(flag) != as_in_knob_table(option.name))
        values.erase(as_in_knob_table(flag));
    }
    values.emplace(as_in_knob_table(option.name), json_value(option.value));
  }
  for (const auto& [role, measured] : {std::pair{"batch_by_value", probed.micro_batch},
                                       {"accumulation_by_value", probed.passes}}) {
    Words names;
    for (const auto& [name, value] : values) {
      if (search::as_number(value) == measured && may_be_guessed(name)) names.push_back(name);
    }
    if (names.size() == 1 && measured > cards) origins[role] = names;
  }
  return origins;
}

std::optional<KnobTarget> find_length(const Invocation& command,
                                      const search::ScriptOptions& script) {
  std::optional<KnobTarget> longest;
  for (const KnobTarget& target : list_targets(command, script)) {
    if (names_length(target.name) && count_in(target) > (longest ? count_in(*longest) : 0))
      longest = target;
  }
  return longest;
}

}  // namespace partune::tuner

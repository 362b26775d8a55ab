#include "tuner/adopt/variations.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>

#include "tuner/invocation/names.h"
#include "tuner/spec/metric.h"
#include "tuner/spec/preset.h"
#include "tuner/text/errors.h"
#include "tuner/text/range.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using search::Value;

struct Variation {
  std::string flag;  // as it was given, for messages
  std::string name;
  Words values;
};

// At the commas outside brackets, so that [1,2],[3,4] is two values.
Words split_values(const std::string& text) {
  Words values(1);
  int depth = 0;
  for (const char letter : text) {
    if (std::string_view("[({").find(letter) != std::string_view::npos) ++depth;
    if (std::string_view("])}").find(letter) != std::string_view::npos) --depth;
    if (letter == ',' && depth <= 0) {
      values.emplace_back();
    } else {
      values.back() += letter;
    }
  }
  for (std::string& value : values) value = std::string(trim(value));
  std::erase(values, "");
  return values;
}

// The call of argparse or click that declares a flag, from its first name on; empty without one.
std::string declaration_of(const std::string& name, const Invocation& command) {
  std::string declaration;
  RE2::PartialMatch(command.script().text,
                    R"(((?:["']-[\w-]+["'],\s*)*["']--?)" + option_pattern(name) + R"(["'/][^)]*))",
                    &declaration);
  return declaration;
}

Variation parse_variation(const std::string& flag, const std::string& text) {
  const std::size_t equals = std::min(text.find('='), text.size());
  Variation variation{fmt::format("{} {}", flag, text), std::string(trim(text.substr(0, equals)))};
  variation.name.erase(0, variation.name.find_first_not_of("-+"));
  for (const std::string& item : split_values(text.substr(std::min(equals + 1, text.size())))) {
    if (!RE2::FullMatch(item, R"([-+\d.e]*\d *\.\..*)")) {
      variation.values.push_back(item);
      continue;
    }
    const auto range = parse_range(item);
    if (!range)
      throw InputError(fmt::format("{}: \"{}\" must be {}", variation.flag, item, kRangeHint));
    for (const Value& value : *range) variation.values.push_back(search::to_text(value));
  }
  if (variation.name.empty() || variation.values.empty())
    throw InputError(variation.flag +
                     ": write a name and its values, such as workers=2,4,8 or workers=1..8");
  return variation;
}

// Where the name is not in the command, it goes where the command's other settings are.
GivenSetting new_setting(const std::string& name, const Invocation& command) {
  const std::vector<LineEntry>& line = command.line();
  const auto has = [&](LineEntry::Form form) {
    return std::ranges::count(line, form, &LineEntry::form) > 0;
  };
  if (command.hydra().is_used || (has(LineEntry::Form::kOverride) &&
                                  (!has(LineEntry::Form::kFlag) ||
                                   (line.back().words.size() == 2 && name.find('.') != name.npos))))
    return {{Place::kOverride, name}, name};
  const std::optional<GivenSetting> section = command.find(name.substr(0, name.rfind('.')));
  if (section && section->value.is_object() && section->place.form == Place::kFile)
    return {{Place::kFile, section->place.name, section->place.key + name.substr(name.rfind('.'))},
            name};
  if (line.size() == 1 && command.leading_file())
    return {{Place::kFile, *command.leading_file(), name}, name};

  const std::string declaration = declaration_of(name, command);
  std::string flag = "--" + name;
  RE2::PartialMatch(declaration, R"(["'](--[\w-]+)["'/])", &flag);
  const bool is_bare = declaration.find("store_true") != std::string::npos;
  return {{Place::kFlag, flag}, flag, is_bare ? Node::from_value(false) : Node{}, false, is_bare};
}

// "--no-amp", if the script declares the two as a pair.
std::string opposite_flag(const std::string& name, const Invocation& command) {
  const std::string declaration = declaration_of(name, command);
  std::string flag;
  if (declaration.find("BooleanOptionalAction") == std::string::npos) {
    RE2::PartialMatch(declaration, R"(^["']--[\w-]+ ?/ ?(--[\w-]+))", &flag);
    return flag;
  }
  return RE2::PartialMatch(declaration, R"(["']--([\w-]+)["'])", &flag) ? "--no-" + flag : "";
}

// As in `--amp data/`, where the word after the flag is not its value.
bool is_switch(const GivenSetting& given, const Variation& variation, const Invocation& command) {
  const auto is_truth = [](const std::string& word) {
    return std::holds_alternative<bool>(typed_value(word));
  };
  const std::string declaration = declaration_of(variation.name, command);
  return given.place.form == Place::kFlag && !to_bool(given.value.text) &&
         std::ranges::count(command.source().args, given.name) > 0 &&
         (declaration.find("store_") != std::string::npos ||
          (declaration.empty() && std::ranges::all_of(variation.values, is_truth) &&
           given.value.text != "auto"));
}

Words names_in(const Invocation& command) {
  Words names;
  for (const GivenSetting& each : command.settings())
    names.push_back(each.is_inside ? each.place.key : without_dashes(each.name));
  return names;
}

GivenSetting setting_for(const Variation& variation, const Invocation& command, TunerDraft& draft) {
  std::optional<GivenSetting> given = command.find(variation.name);
  if (const std::string opposite = opposite_flag(variation.name, command); !opposite.empty()) {
    const bool is_on_by_default =
        RE2::PartialMatch(declaration_of(variation.name, command), R"(default\s*=\s*True)");
    GivenSetting pair = given ? *given : new_setting(variation.name, command);
    pair.value = Node::from_value(given || (is_on_by_default && !command.find(opposite)));
    pair.is_bare_flag = true;
    if (pair.place.form == Place::kFlag) return pair;
  }
  if (given && is_switch(*given, variation, command))
    return {given->place, given->name, Node::from_value(true), false, /*is_bare_flag=*/true};
  if (given && given->place.form != Place::kVariable) return *given;
  given.reset();
  for (const GivenSetting& each : command.settings()) {
    if (!key_matches(each.name, variation.name) || (given && given->place == each.place)) continue;
    if (given) {
      throw InputError(fmt::format("{}: the command has both {} and {}. Give the whole name",
                                   variation.flag, given->name, each.name));
    }
    given = each;
  }
  if (given) return *given;
  GivenSetting added = new_setting(variation.name, command);
  const std::string hint = suggestion(variation.name, names_in(command));
  (hint.empty() ? draft.notes : draft.warnings)
      .push_back(fmt::format(
          "the command does not set {}, so trials add {}{}{}", variation.name, added.name,
          added.place.form == Place::kFile ? " to " + added.place.name : "", hint));
  return added;
}

// As an entry of run_cmd.
Node rule_for(const GivenSetting& setting, const Invocation& command) {
  static const std::map<Place::Form, const char*> forms{{Place::kFlag, "flag"},
                                                        {Place::kOverride, "override"},
                                                        {Place::kJsonWord, "file_from"},
                                                        {Place::kFile, "file"},
                                                        {Place::kVariable, "env"}};
  const Place& place = setting.place;
  const bool keeps_signs = place.form != Place::kJsonWord && place.form != Place::kOverride;
  Node rule = Node::object();
  rule.set(setting.is_bare_flag ? "switch" : forms.at(place.form),
           Node::from_value(keeps_signs ? place.name : without_dashes(place.name)));
  if (!place.key.empty()) rule.set("key", Node::from_value(place.key));
  if (place.form != Place::kFlag) return rule;
  if (RE2::PartialMatch(declaration_of(without_dashes(place.name), command),
                        R"(nargs\s*=\s*["'][+*])"))
    rule.set("takes_list", Node::from_value(true));
  const std::string opposite = opposite_flag(without_dashes(place.name), command);
  if (opposite.empty()) return rule;
  Node other = parse_document(R"({"map": {"true": false, "false": true}})", Syntax::kJson, "").root;
  other.set("switch", Node::from_value(opposite));
  return {.kind = Node::Kind::kList, .children = {rule, other}};
}

void add_custom_dimension(const Variation& variation, const GivenSetting& given,
                          const Invocation& command, TunerDraft& draft) {
  std::vector<Value> values;
  // The candidates of a switch are then spelt as the user's own yes or no is.
  const auto is_truth = [](const std::string& word) {
    return to_bool(word) && !parse_number(word) && word.size() > 1;
  };
  const bool is_yes_or_no =
      is_truth(given.value.text) && std::ranges::all_of(variation.values, is_truth) &&
      given.place.form != Place::kVariable && (given.place.key.empty() || given.value.plain);
  const bool takes_truth = given.is_bare_flag || is_yes_or_no;
  const Value typed_own = is_yes_or_no ? Value(is_truthy(given.value)) : typed_value(given.value);
  Value own = typed_own;
  for (const std::string& word : variation.values) {
    const std::optional<bool> is_on = to_bool(word);
    if (given.is_bare_flag && !is_on) {
      throw InputError(fmt::format("{}: {} is a switch, so its values are true and false",
                                   variation.flag, given.name));
    }
    // A command line gets the word as it was typed.
    const Value typed = takes_truth ? *is_on : typed_value(word);
    const bool keeps_type =
        !given.place.key.empty() || takes_truth || search::to_text(typed) == word;
    values.push_back(keeps_type && !search::is_null(typed) ? typed : Value(word));
    if (!search::is_null(typed) && typed == typed_own) own = values.back();
  }
  std::string name = variation.name;
  // The layout's own names are taken.
  if (search::find_dimension(name)) std::ranges::replace(name, '_', '-');
  if (draft.section("custom_search_dim").find(name))
    throw InputError(
        fmt::format("{}: {} is varied twice. List all its values at once", variation.flag, name));
  draft.section("custom_search_dim").set(name, list_of(values));
  draft.section("run_cmd").set(name, rule_for(given, command));
  draft.section("baseline").set(name, Node::from_value(own));
}

// `A:B=4:8,8:4` is one dimension, each of whose values sets both.
void add_tied_dimension(const Variation& variation, const Invocation& command, TunerDraft& draft) {
  const Words names = launcher::split(variation.name, ':');
  std::vector<GivenSetting> settings;
  Words own;
  for (std::size_t at = 0; at < names.size(); ++at) {
    Variation part{variation.flag, without_dashes(names[at])};
    for (const std::string& value : variation.values) {
      const Words words = launcher::split(value, ':');
      if (words.size() != names.size() || std::ranges::count(words, "") > 0) {
        throw InputError(
            fmt::format("{}: \"{}\" must be {} values with colons between them, one for each name",
                        variation.flag, value, names.size()));
      }
      part.values.push_back(words[at]);
    }
    const Node& given = settings.emplace_back(setting_for(part, command, draft)).value;
    own.push_back(given.is_null() ? "unset" : given.text);
  }
  Node rules{.kind = Node::Kind::kList};
  for (std::size_t at = 0; at < names.size(); ++at) {
    Node map = Node::object();
    for (const std::string& value : variation.values)
      map.set(value, Node::from_value(typed_value(launcher::split(value, ':')[at])));
    map.set(join(own, ":"), Node::from_value(typed_value(settings[at].value)));
    Node rule = rule_for(settings[at], command);
    if (!rule.is_object()) {
      throw InputError(fmt::format("{}: {} is a pair of flags, which cannot be tied. Vary it alone",
                                   variation.flag, names[at]));
    }
    rule.set("map", std::move(map));
    rules.children.push_back(std::move(rule));
  }
  draft.section("custom_search_dim")
      .set(variation.name, list_of({variation.values.begin(), variation.values.end()}));
  draft.section("run_cmd").set(variation.name, std::move(rules));
  draft.section("baseline").set(variation.name, Node::from_value(join(own, ":")));
}

// An option that the preset sets itself is varied through its dimension.
bool restrict_dimension(const Variation& variation, const Framework& framework, TunerDraft& draft) {
  const Words readers = search::find_dimension(variation.name)
                            ? Words{variation.name}
                            : framework.readers_of(variation.name);
  if (readers.empty()) return false;
  const search::Dimension* row = search::find_dimension(readers.front());
  if (row == nullptr && readers.front() != "global_batch_size") return false;
  if (row == nullptr) {
    throw InputError(
        fmt::format("{}: that would change the global batch, which partune keeps. Vary "
                    "micro_batch_size, or pass --framework none",
                    variation.flag));
  }
  std::vector<Value> values;
  for (const std::string& word : variation.values) {
    if (!search::encode(row->dim, values.emplace_back(typed_value(word))))
      throw InputError(fmt::format("{}: this stands for {}, which cannot be {}", variation.flag,
                                   row->key, word));
  }
  draft.root.set(row->key, list_of(values));
  if (Node* edits = draft.root.find("run_cmd")) edits->erase(row->key);
  if (row->dim == search::Dim::kMicroBatch)
    draft.section("run_cmd").erase("gradient_accumulation_steps");
  return true;
}

// A knob's name is no flag of the script's.
bool ask_for_knob(const Variation& variation, const Framework& framework, const Invocation& command,
                  TunerDraft& draft) {
  const Node preset = load_preset(framework.name, "", command);
  const Node* offers = preset.find("offers");
  const Node* offer = offers != nullptr ? offers->find(variation.name) : nullptr;
  if (offer == nullptr || offer->is_null() || command.find(variation.name)) return false;
  std::vector<Value> values;
  for (const std::string& word : variation.values) values.push_back(typed_value(word));
  draft.section("knobs").set(variation.name, list_of(values));
  draft.section("baseline").set(variation.name, {});
  return true;
}

// The script runs once, so what it makes of a variable before its launcher cannot vary.
void check_not_used_early(const Variation& variation, const std::string& shell_text) {
  const RE2 use(R"(\$\{?)" + RE2::QuoteMeta(variation.name) + R"(\b)");
  std::string commands = shell_text;
  RE2::GlobalReplace(&commands, R"((?m)^\s*#.*|;|&&)", "\n");
  for (const std::string& line : launcher::split(commands, '\n')) {
    if (line.starts_with("echo") || line.find(variation.name + "=") != std::string::npos ||
        !RE2::PartialMatch(line, use))
      continue;
    throw InputError(
        fmt::format("{}: the shell script uses that variable itself ({}), and it runs only once. "
                    "Use --vary with the flag that the value goes into",
                    variation.flag, line));
  }
}

}  // namespace

void add_variations(const TuneRequest& request, const JobCommand& job, const Invocation& command,
                    const std::optional<Framework>& framework, TunerDraft& draft) {
  for (const std::string& text : request.vary) {
    const Variation variation = parse_variation("--vary", text);
    if (variation.name.find(':') != std::string::npos) {
      add_tied_dimension(variation, command, draft);
      continue;
    }
    if (framework && (restrict_dimension(variation, *framework, draft) ||
                      ask_for_knob(variation, *framework, command, draft)))
      continue;
    add_custom_dimension(variation, setting_for(variation, command, draft), command, draft);
  }
  for (const std::string& text : request.vary_env) {
    const Variation variation = parse_variation("--vary_env", text);
    check_not_used_early(variation, job.shell_text);
    const auto own = launcher::lookup(command.source().environment, variation.name);
    add_custom_dimension(
        variation,
        {{Place::kVariable, variation.name}, variation.name, own ? Node::from_value(*own) : Node{}},
        command, draft);
  }
}

void settle_work_of_step(const Invocation& command, TunerDraft& draft) {
  const Node* varied = draft.root.find("custom_search_dim");
  if (varied == nullptr) return;
  // The script's own declaration tells what a short flag stands for.
  const auto names_batch = [&](const std::string& name) {
    std::string long_name = name;
    RE2::PartialMatch(declaration_of(name, command), R"(["']--([\w-]+)["'])", &long_name);
    return names_work_of_step(long_name);
  };
  const auto is_global = [](const std::string& name) {
    return RE2::PartialMatch(name, "(?i)(global|total)[-_]batch");
  };
  Words sizes;
  for (const Node& dimension : varied->children) {
    // Settings are tied so as to keep the work of a step.
    if (dimension.key.find(':') == std::string::npos && names_batch(dimension.key))
      sizes.push_back(dimension.key);
  }
  const bool fixes_batch =
      std::ranges::any_of(names_in(command), is_global) && std::ranges::none_of(sizes, is_global);
  if (sizes.empty() || fixes_batch) return;

  const std::string& name = sizes.front();
  const bool has_own_size = parse_number(draft.section("baseline").find(name)->text) > 0;
  if (sizes.size() > 1 || RE2::PartialMatch(name, "(?i)micro|mbs|accum|len|block|context") ||
      !has_own_size) {
    throw InputError(fmt::format(
        "varying {0} may change how much work a step is, so the time of a step cannot rank the "
        "trials. {1}",
        join(sizes, " and "),
        has_own_size
            ? fmt::format("Name a rate of samples with --metric, or pass --step {} if a step grows "
                          "with it, or --step global_batch if not",
                          name)
            : fmt::format("Name a rate of samples with --metric, or give {} in the command",
                          name)));
  }
  draft.section("metric_cfg").set("step", Node::from_value(name));
  draft.notes.push_back(
      fmt::format("a step is taken to grow with {}, so trials are compared by their time for the "
                  "same samples; --step global_batch turns that off",
                  name));
}

}  // namespace partune::tuner

#include "tuner/record/user_command.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <unordered_map>

#include "tuner/command/script_args.h"
#include "tuner/command/settings.h"
#include "tuner/record/provenance.h"
#include "tuner/text/display.h"
#include "tuner/text/document.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using storage::Facts;
using storage::Launch;

constexpr const char* kNotSet = "none";

// A flag with its values, a key=value, or a word by itself.
struct Option {
  std::string name;
  std::string value;
  Words words;
};

// With the words that belong to no setting, which have no name.
std::vector<Option> options_of(const Words& args) {
  std::vector<Option> options;
  std::size_t next = 0;
  const auto add_lone_words = [&](std::size_t end) {
    for (; next < end; ++next) options.push_back({"", args[next], {args[next]}});
  };
  for (const WordSetting& setting : settings_in(args)) {
    add_lone_words(setting.first);
    next = setting.end;
    Option option{setting.name, "", Words(args.begin() + setting.first, args.begin() + next)};
    const std::string spelt = join(option.words, " ");
    option.value = spelt.substr(std::min(setting.name.size() + 1, spelt.size()));
    if (!setting.is_flag && !options.empty() && options.back().words == Words{"-o"}) {
      options.back() = {"-o " + option.name, option.value, {"-o", spelt}};
    } else {
      options.push_back(std::move(option));
    }
  }
  add_lone_words(args.size());
  return options;
}

// Equal for "--a-b" and "--a_b", and for a flag and its abbreviation.
std::string key_of_name(const std::string& name) {
  std::string key = spelt_out(name);
  std::ranges::replace(key, '_', '-');
  return key;
}

bool mean_the_same(const std::string& one, const std::string& other) {
  const auto truth = [](const std::string& value) {
    return parse_boolean(value.empty() ? "on" : value);
  };
  return one == other || (truth(one) && truth(one) == truth(other));
}

void add_keys(const Node& node, const std::string& name, std::vector<Option>& options) {
  if (!node.is_object())
    options.push_back({name.substr(0, name.size() - 1),
                       node.is_scalar() && !node.is_null() ? node.text : to_compact_json(node)});
  if (node.is_list()) return;
  for (const Node& member : node.children) add_keys(member, name + member.key + ".", options);
}

// Where each name last stands.
using Places = std::unordered_map<std::string, std::size_t>;
Places places_of(const std::vector<Option>& options) {
  Places places;
  for (std::size_t at = 0; at < options.size(); ++at) places[key_of_name(options[at].name)] = at;
  return places;
}

// Its options and the keys of its files. Of a repeated one, only the last is there.
std::vector<Option> named_settings(const storage::Run& run, const Launch& launch) {
  std::vector<Option> options = options_of(launch.script_args);
  Facts files = run.argument_files;
  for (const storage::ArgumentFile& file : launch.files) {
    const std::filesystem::path original = std::filesystem::path(run.working_dir) / file.original;
    files[original.lexically_normal().lexically_proximate(run.working_dir)] = file.content;
  }
  for (const auto& [path, content] : files) {
    const Syntax syntax = has_yaml_extension(path) ? Syntax::kYaml : Syntax::kJson;
    try {
      add_keys(parse_document(content, syntax, path).root, path + ": ", options);
    } catch (const InputError&) {
      if (referenced_names(content).empty()) throw;  // a withheld value may be part of its syntax
    }
  }
  const Places places = places_of(options);
  std::vector<Option> last;
  for (std::size_t at = 0; at < options.size(); ++at) {
    if (!options[at].name.empty() && places.at(key_of_name(options[at].name)) == at)
      last.push_back(std::move(options[at]));
  }
  return last;
}

auto find_option(auto& options, const std::string& name) {
  return std::ranges::find(options, key_of_name(name),
                           [](const Option& each) { return key_of_name(each.name); });
}

std::optional<std::string> default_of(const storage::Run& run, const std::string& name) {
  return launcher::lookup(run.settings.line.defaults, name);
}

// Those of the launch that the real job needs.
Facts tuned_variables(const storage::Run& run, const Launch& launch) {
  const Words& read = run.settings.line.variables_read;
  Facts variables = launch.env;
  std::erase_if(variables, [&](const auto& each) {
    return each.first.starts_with("PARTUNE_") && std::ranges::count(read, each.first) == 0;
  });
  return variables;
}

Words in_order_of(const Words& own, const Words& tuned, const storage::Run& run) {
  std::vector<Option> rest = options_of(tuned);
  Words words;
  // Hydra refuses overrides on both sides of a flag, so new ones join the user's.
  std::optional<std::size_t> after_overrides;
  const auto is_override = [](const Option& each) {
    return !each.name.empty() && !each.name.starts_with('-');
  };
  for (const Option& option : options_of(own)) {
    const auto found = find_option(rest, option.name);
    if (found == rest.end()) continue;
    const Words& spelt = mean_the_same(found->value, option.value) ? option.words : found->words;
    words.insert(words.end(), spelt.begin(), spelt.end());
    if (is_override(option)) after_overrides = words.size();
    rest.erase(found);
  }
  for (const Option& option : rest) {
    if (default_of(run, option.name) == option.value) continue;
    const std::size_t at =
        is_override(option) && after_overrides ? (*after_overrides)++ : words.size();
    words.insert(words.begin() + at, option.words.begin(), option.words.end());
  }
  return words;
}

// The withheld values in the printed command.
Words names_in_command(const storage::Run& run, const Facts& variables, const Words& args) {
  Words names = run.settings.line.head_needs;
  std::ranges::move(referenced_names(join(launcher::assignments(variables)) + join(args)),
                    std::back_inserter(names));
  const std::set unique(names.begin(), names.end());
  return {unique.begin(), unique.end()};
}

}  // namespace

void record_launcher_line(const LauncherLine& line, std::span<const std::string> variables_read,
                          const Withheld& withheld, storage::Run& run) {
  Words head = line.head;
  for (std::string& word : head) word = withheld.mask().hide(word);
  run.settings.line = {.head = shell_join(head),
                       .head_needs = referenced_names(join(head)),
                       .folder = line.folder,
                       .unset = line.unset,
                       .variables_read = {variables_read.begin(), variables_read.end()}};
  launcher::overlay(run.environment, line.variables);
  launcher::overlay(run.environment, line.launcher_variables);
  for (const auto& [name, value] : line.variables)
    run.settings.line.variables[name] = withheld.stored_value(name, value);
  std::erase_if(run.environment, [&](const auto& each) {
    return withheld.stored_value(each.first, each.second) != each.second;
  });
}

void note_what_command_needs(const Withheld& withheld, std::span<const std::string> script_args,
                             storage::Run& run) {
  Words names;
  for (const std::string& name : names_in_command(run, run.settings.line.variables,
                                                  {withheld.mask().hide(join(script_args, " "))})) {
    const auto found = withheld.values().find(name);
    if (found == withheld.values().end() || found->second.source == ValueSource::kGiven ||
        found->second.source == ValueSource::kScript)
      names.push_back(name);
  }
  if (names.empty()) return;
  run.notes["withheld"] = fmt::format(
      "the printed command needs {}, of which partune keeps no value. Set {} first, or use "
      "`partune reproduce`, which runs your script for those that it sets",
      join(names, ", "), names.size() == 1 ? "it" : "them");
}

void record_defaults(const Launch& own, const Launch& restated, storage::Run& run) {
  const Places given = places_of(named_settings(run, own));
  for (const Option& option : named_settings(run, restated)) {
    // A switch that is added is never a default.
    if (!given.contains(key_of_name(option.name)) && !option.value.empty())
      run.settings.line.defaults[option.name] = option.value;
  }
}

std::vector<SettingChange> changes_between(const storage::Run& run, const Launch& own,
                                           const Launch& tuned) {
  const auto shown = [](const std::string& value) { return value.empty() ? "on" : value; };
  const auto is_a_copy = [&](const std::string& value) {
    return std::ranges::any_of(tuned.files, [&](const storage::ArgumentFile& file) {
      return (value + " ").starts_with(file.path + " ");  // a subcommand may follow
    });
  };
  std::vector<SettingChange> changes;
  const std::vector<Option> after = named_settings(run, tuned);
  Places unmatched = places_of(after);
  for (const Option& before : named_settings(run, own)) {
    const auto place = unmatched.extract(key_of_name(before.name));
    if (!place) {
      changes.push_back({before.name, shown(before.value), before.value.empty() ? "off" : kNotSet});
      continue;
    }
    const Option* found = &after[place.mapped()];
    if (!mean_the_same(before.value, found->value) && !is_a_copy(found->value) &&
        before.value != "auto")
      changes.push_back({before.name, shown(before.value), shown(found->value)});
  }
  for (const Option& added : after) {
    if (!unmatched.contains(key_of_name(added.name))) continue;
    const std::optional<std::string> usual = default_of(run, added.name);
    if (usual != added.value)
      changes.push_back(
          {added.name, usual.value_or(added.value.empty() ? "off" : kNotSet), shown(added.value)});
  }
  const Facts own_variables = tuned_variables(run, own);
  for (const auto& [name, value] : tuned_variables(run, tuned)) {
    const std::string before =
        launcher::lookup(own_variables, name)
            .value_or(launcher::lookup(run.environment, name).value_or(kNotSet));
    if (before != value) changes.push_back({name, before, value});
  }
  for (SettingChange& change : changes)
    change = {with_names(change.name), with_names(change.before), with_names(change.after)};
  return changes;
}

std::string user_command(const storage::Run& run, const Launch& tuned, const Launch* own) {
  Facts variables = run.settings.line.variables;
  launcher::overlay(variables, tuned_variables(run, tuned));
  const Words args =
      own ? in_order_of(own->script_args, tuned.script_args, run) : tuned.script_args;

  std::string line = shell_guard(names_in_command(run, variables, args));
  const storage::UsersLine& recorded = run.settings.line;
  if (!recorded.folder.empty()) line += "cd " + shell_quote(recorded.folder) + " && ";
  if (!recorded.unset.empty()) line += "env ";
  for (const std::string& name : recorded.unset) line += "-u " + shell_quote(name) + " ";
  for (const auto& [name, value] : variables) line += name + "=" + shell_quote(value) + " ";
  // Older records have only the size of the job.
  line += !recorded.head.empty()
              ? recorded.head
              : fmt::format("partune launch --nproc_per_node {} {}{}", run.hardware.gpus_per_node,
                            run.launcher.contains("m") ? "-m " : "", shell_quote(run.script));
  return args.empty() ? line : line + " " + shell_join(args);
}

}  // namespace partune::tuner

#include "tuner/record/user_command.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "tuner/command/knob_targets.h"
#include "tuner/invocation/recorded.h"
#include "tuner/record/dated_outputs.h"
#include "tuner/record/provenance.h"
#include "tuner/text/display.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using storage::Edit;
using storage::Facts;
using storage::Launch;

Launch with_all_files(const storage::Run& run, Launch launch) {
  for (storage::ArgumentFile& file : launch.files) {
    const std::filesystem::path original = std::filesystem::path(run.working_dir) / file.original;
    file.original = original.lexically_normal().lexically_proximate(run.working_dir);
  }
  for (const auto& [path, content] : run.argument_files) {
    if (std::ranges::count(launch.files, path, &storage::ArgumentFile::original) == 0)
      launch.files.push_back({path, path, content});
  }
  return launch;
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

Facts tuned_variables(const storage::Run& run, const Launch& launch) {
  const Words& read = run.settings.line.variables_read;
  Facts variables = launch.env;
  std::erase_if(variables, [&](const auto& each) {
    return each.first.starts_with("PARTUNE_") && std::ranges::count(read, each.first) == 0;
  });
  return variables;
}

void record_launcher_line(const LauncherLine& line, std::span<const std::string> variables_read,
                          const Withheld& withheld, storage::Run& run) {
  Words head = line.head;
  Words tool_args = line.tool_args;
  for (Words* words : {&head, &tool_args}) {
    for (std::string& word : *words) word = withheld.mask().hide(word);
  }
  run.settings.line = {.head = shell_join(head),
                       .head_needs = referenced_names(join(head)),
                       .tool_args = std::move(tool_args),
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

void record_defaults(const Launch& restated, storage::Run& run) {
  for (const auto& [reason, place, before, after] : restated.edits) {
    // A switch that is added is never a default.
    const bool is_switch = place.form == Place::kFlag && after == Words{place.name};
    if (reason == Edit::Reason::kDimension && before.empty() && !is_switch &&
        place.form != Place::kVariable)
      run.settings.line.defaults[shown_name(place)] = shown_value(place, after);
  }
}

void add_defaults(std::span<const search::DeclaredOption> options, storage::Run& run) {
  for (const search::DeclaredOption& option : options) {
    const search::Value value = json_value(option.value);
    if (!option.switches_to.empty() || search::is_null(value) || value == search::Value("?"))
      continue;
    for (const std::string& flag : option.flags)
      run.settings.line.defaults[flag] = search::to_text(value);
  }
}

std::vector<SettingChange> changes_between(const storage::Run& run, const Launch& own,
                                           const Launch& tuned) {
  std::vector<SettingChange> changes;
  for (const auto& [reason, place, before, after] :
       tuned.edits.empty() ? edits_between(with_all_files(run, own), with_all_files(run, tuned))
                           : tuned.edits) {
    if (reason == Edit::Reason::kOutput || place.form == Place::kVariable) continue;
    const std::string name = shown_name(place);
    const auto shown = [&, &where = place](const Words& words, const Words& other) {
      return !words.empty()               ? shown_value(where, words)
             : other == Words{where.name} ? "off"
                                          : kNotSet;
    };
    const auto usual =
        before.empty() ? launcher::lookup(run.settings.line.defaults, name) : std::nullopt;
    const std::string old_value = usual.value_or(shown(before, after));
    // The script works it out as we do.
    changes.push_back(
        {name, old_value == "auto" ? shown(after, before) : old_value, shown(after, before)});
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

std::string user_command(const storage::Run& run, const Launch& tuned) {
  Facts variables = run.settings.line.variables;
  launcher::overlay(variables, tuned_variables(run, tuned));
  const storage::UsersLine& recorded = run.settings.line;
  Words args =
      recorded.tool_args.empty() ? tuned.script_args : with_edits_of(tuned, recorded.tool_args);

  std::string line = shell_guard(names_in_command(run, variables, args));
  line += unfreeze_dates(run, args, variables);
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

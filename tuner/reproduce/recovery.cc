#include "tuner/reproduce/recovery.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "tuner/adopt/find_job.h"
#include "tuner/record/provenance.h"
#include "tuner/record/user_command.h"
#include "tuner/record/withheld_record.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;
using storage::Facts;
using Names = std::set<std::string>;

void add_references(const std::string& text, Names& names) {
  for (std::string& name : referenced_names(text)) names.insert(std::move(name));
}

// The only place where reproducing runs the user's script.
JobOrigin run_script_again(const launcher::Call& typed, const JobHints& hints,
                           const Recovery& recovery) {
  const fs::path here = fs::current_path();
  fs::current_path(typed.folder);
  JobOrigin origin{launcher::current_environment(), typed, hints,
                   find_job(typed, hints, *recovery.confinement, recovery.views)};
  origin.command = origin.job.read();
  fs::current_path(here);
  return origin;
}

class Recoverer {
 public:
  Recoverer(const Recipe& recipe, const Recovery& recovery)
      : run_(recipe.run), recovery_(recovery), record_(recipe.run) {
    JobOrigin origin =
        plain_origin({.script = run_.script, .script_args = recipe.launches.front().script_args},
                     recovery.working_dir);
    origin.job.folder = recovery.working_dir;
    present_ = Withheld(origin);
    mask_messages(present_.mask());
    for (const auto& [name, source] : record_.sources()) {
      const std::optional<std::string> value = launcher::lookup(origin.inherited, name);
      const bool is_set = value && (!value->empty() || record_.was_empty(name));
      if (is_set && (source != ValueSource::kScript || recovery.keeps_environment)) {
        values_[name] = *value;
      } else if (source == ValueSource::kGiven || source == ValueSource::kScript) {
        look_among(present_, name, /*takes_changed=*/source == ValueSource::kGiven);
      }
    }
  }

  // The variables behind these references that have no value yet, of the script's or of the others.
  Names missing(const std::vector<std::string>& references, bool of_script) const {
    Names names;
    for (const std::string& reference : references) {
      const std::string name = record_.variable_of(reference);
      if (record_.sources().contains(name) && !values_.contains(name) &&
          (record_.sources().at(name) == ValueSource::kScript) == of_script)
        names.insert(name);
    }
    return names;
  }

  void require(const std::vector<std::string>& references) const {
    refuse_without(missing(references, false), "");
  }

  // What the script gives today counts, and failing that whatever is set here.
  void ask_script(const Names& names) {
    const bool writes_files = run_.settings.writing.script_writes_files;
    if (names.empty() && !writes_files) return;
    std::string why = fmt::format(", which `{}` no longer sets", typed_line());
    const launcher::Call typed = typed_call();
    try {
      const Withheld found(today_.emplace(run_script_again(typed, record_.hints(), recovery_)));
      for (const std::string& name : names) look_among(found, name, /*takes_changed=*/true);
    } catch (const Signalled&) {
      throw;
    } catch (const std::runtime_error& error) {
      why = fmt::format(", and `{}` did not get to its launcher ({})", typed_line(), error.what());
      if (writes_files) {
        warn(fmt::format("the job may lack files that `{}` writes before its launcher: {}",
                         typed_line(), error.what()));
      }
    }
    take_present(names, why);
  }

  void take_present(const Names& names, const std::string& why) {
    for (const std::string& name : names) {
      if (!values_.contains(name)) look_among(present_, name, /*takes_changed=*/true);
    }
    refuse_without(missing({names.begin(), names.end()}, true), why);
  }

  launcher::Call typed_call() const {
    launcher::Call call = record_.typed();
    if (call.words.empty()) throw InputError("the record lacks the command that was typed");
    Names names;
    for (const std::string& word : call.words) add_references(word, names);
    for (const auto& [name, value] : call.environment) add_references(value, names);
    require({names.begin(), names.end()});
    const Facts known = values();
    for (std::string& word : call.words) word = with_values(word, known);
    launcher::Environment environment = launcher::current_environment();
    for (const auto& [name, value] : call.environment)
      environment[name] = with_values(value, known);
    call.environment = std::move(environment);
    // The script has moved with the job.
    call.folder = (recovery_.working_dir / call.folder.lexically_relative(run_.working_dir))
                      .lexically_normal();
    return call;
  }

  const std::optional<JobOrigin>& today() const { return today_; }
  const Words& own_args() const { return record_.own_args(); }
  std::string typed_line() const { return shell_join(record_.typed().words); }

  // With their other spellings.
  Facts values() const {
    Facts all = values_;
    for (const auto& [name, value] : values_) all.merge(spellings_of(name, value));
    return all;
  }

  void hide_from_messages() const {
    Mask mask = present_.mask();
    for (const auto& [name, value] : values_) {
      const ValueSource source = record_.sources().at(name);
      if (source == ValueSource::kGiven || source == ValueSource::kScript)
        mask.add(mask.values().contains(name) ? name + kSecondValueSuffix : name, value);
    }
    mask_messages(std::move(mask));
  }

  std::vector<std::string> drift() const {
    std::vector<std::string> lines;
    std::vector<std::string> unset;
    for (const auto& [name, source] : record_.sources()) {
      if (values_.contains(name)) {
        if (!record_.matches(name, values_.at(name))) lines.push_back(name + " has another value");
      } else if (source == ValueSource::kInherited) {
        unset.push_back(name);
      }
    }
    if (!unset.empty()) lines.push_back("no longer set: " + join(unset, ", "));
    return lines;
  }

 private:
  // The same value may go by another name today.
  void look_among(const Withheld& found, const std::string& name, bool takes_changed) {
    const std::vector<NamedValue>& seen = found.seen();
    auto each = std::ranges::find_if(
        seen, [&](const NamedValue& other) { return record_.matches(name, other.value); });
    if (each == seen.end() && takes_changed)
      each =
          std::ranges::find(seen, name.substr(0, name.find(kSecondValueSuffix)), &NamedValue::name);
    if (each != seen.end() && !each->value.empty()) values_[name] = each->value;
  }

  static void refuse_without(const Names& names, const std::string& why) {
    if (names.empty()) return;
    throw InputError(fmt::format(
        "the job needs {}{}. The database holds no value that may be a credential, so export {} "
        "and run this again",
        join(std::vector(names.begin(), names.end()), ", "), why,
        names.size() == 1 ? "it" : "them"));
  }

  const storage::Run& run_;
  const Recovery& recovery_;
  const WithheldRecord record_;
  Withheld present_;
  Facts values_;
  std::optional<JobOrigin> today_;
};

void put_values(const Facts& values, Recipe& recipe) {
  storage::Run& run = recipe.run;
  recipe.launches = revealed(std::move(recipe.launches), values);
  for (auto& [path, content] : run.argument_files) content = with_values(content, values);
  for (const auto& [name, value] : run.settings.line.variables)
    run.environment.emplace(name, with_values(value, values));
}

}  // namespace

std::vector<std::string> needed_names(const Recipe& recipe) {
  Names names;
  for (const storage::Launch& launch : recipe.launches) {
    with_each_text(launch, [&](const std::string& text) {
      add_references(text, names);
      return text;
    });
  }
  for (const auto& [path, content] : recipe.run.argument_files) add_references(content, names);
  for (const auto& [name, value] : recipe.run.settings.line.variables) add_references(value, names);
  const WithheldRecord record(recipe.run);
  for (const auto& [name, source] : record.sources()) {
    if (source == ValueSource::kRead) names.insert(name);
  }
  return {names.begin(), names.end()};
}

Recovered recover_withheld(Recipe& recipe, const Recovery& recovery) {
  const std::vector<std::string> needed = needed_names(recipe);
  Recoverer recoverer(recipe, recovery);
  recoverer.require(needed);
  recoverer.ask_script(recoverer.missing(needed, true));
  recoverer.hide_from_messages();
  Facts values = recoverer.values();
  // A changed value may need no other spelling.
  for (const std::string& name : needed) {
    if (const auto plain = launcher::lookup(values, spelt_variable(name)))
      values.emplace(name, *plain);
  }
  put_values(values, recipe);
  Words own = recoverer.own_args();
  for (std::string& word : own) word = with_values(word, values);
  return {recoverer.drift(), recoverer.today(), std::move(own)};
}

std::vector<std::string> preview_withheld(const Recipe& recipe, const Recovery& recovery) {
  const std::vector<std::string> needed = needed_names(recipe);
  const Recoverer recoverer(recipe, recovery);
  std::vector<std::string> drift = recoverer.drift();
  for (const std::string& name : recoverer.missing(needed, false))
    drift.push_back(name + " is not set, and the job needs it");
  for (const std::string& name : recoverer.missing(needed, true))
    say(fmt::format("{} would come from running `{}`", name, recoverer.typed_line()));
  return drift;
}

launcher::Call typed_command(const Recipe& recipe, const Recovery& recovery) {
  return Recoverer(recipe, recovery).typed_call();
}

Facts values_for_files(const Recipe& recipe, const storage::Launch& launch,
                       const Recovery& recovery) {
  Names names;
  for (const storage::ArgumentFile& file : launch.files) add_references(file.content, names);
  const std::vector<std::string> needed(names.begin(), names.end());
  Recoverer recoverer(recipe, recovery);
  recoverer.require(needed);
  recoverer.take_present(recoverer.missing(needed, true), " for its argument files");
  return recoverer.values();
}

}  // namespace partune::tuner

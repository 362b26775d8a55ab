#include "tuner/apply/apply.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "launcher/process/tracing.h"
#include "tuner/apply/script_search.h"
#include "tuner/apply/winners_edits.h"
#include "tuner/invocation/draft.h"
#include "tuner/invocation/recorded.h"
#include "tuner/plan/sweep_kind.h"
#include "tuner/record/dated_outputs.h"
#include "tuner/record/job_inputs.h"
#include "tuner/record/sweep_files.h"
#include "tuner/record/user_command.h"
#include "tuner/report/report.h"
#include "tuner/reproduce/recovery.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;
using storage::Launch;

bool is_within(const fs::path& path, const fs::path& folder) {
  return launcher::lies_in(fs::weakly_canonical(path).native(),
                           fs::weakly_canonical(folder).native());
}

fs::path find_working_dir(const ApplyRequest& request, const storage::Run& run) {
  if (!request.working_dir.empty()) {
    if (fs::is_directory(request.working_dir)) return fs::canonical(request.working_dir);
    throw InputError(fmt::format("--working_dir {}: there is no such folder", request.working_dir));
  }
  const fs::path started =
      run.settings.typed.folder.empty() ? run.working_dir : run.settings.typed.folder;
  // In a copy of a project, the user hardly means to change the original.
  const bool is_elsewhere = !is_within(fs::current_path(), started) &&
                            !is_within(started, fs::current_path()) &&
                            !is_within(fs::absolute(request.database),
                                       (run.working_dir / fs::path(run.tuner_file)).parent_path());
  if (fs::is_directory(started) && !is_elsewhere) return run.working_dir;
  throw InputError(fmt::format(
      "the sweep ran in {}, which is {}. Say which files to change with --working_dir, as in "
      "`--working_dir .`",
      started.string(), fs::is_directory(started) ? "not this folder" : "gone"));
}

class Applier {
 public:
  Applier(const ApplyRequest& request, Recipe recipe)
      : request_(request),
        recipe_(std::move(recipe)),
        working_dir_(find_working_dir(request, run_)) {
    for (Edit edit : tuned_.edits) {
      if (edit.place.form == Place::kAssignment) {
        throw InputError(fmt::format(
            "the winner sets {} in your Python config, which partune does not edit. `partune "
            "reproduce --export_args DIR` writes a module that does",
            edit.place.name));
      }
      if (edit.place.form == Place::kFile && fs::path(edit.place.name).is_absolute() &&
          is_within(edit.place.name, run_.working_dir))
        edit.place.name = working_dir_ / fs::relative(edit.place.name, run_.working_dir);
      if (edit.reason != Edit::Reason::kOutput && edit.place.form != Place::kVariable)
        edits_.push_back(std::move(edit));
    }
  }

  PatchedScript patch() {
    return run_.settings.typed.words.empty() ? patch_for_line() : patch_for_script();
  }

 private:
  // The typed line is the job itself, so its words can only be typed anew.
  PatchedScript patch_for_line() {
    fs::current_path(working_dir_);
    Launch line = tuned_;
    change_texts(line, [&](const std::string& /*key*/, std::string& text) {
      const auto copy = std::ranges::find(tuned_.files, text, &storage::ArgumentFile::path);
      if (copy != tuned_.files.end()) text = copy->original;
    });
    line.files.clear();
    mask_messages(
        Withheld(plain_origin({.script = run_.script, .script_args = line.script_args}, {}))
            .mask());
    const Invocation today({.script = run_.script, .args = line.script_args});
    warn_of_drift(today, line.script_args);
    DocumentTexts texts = move_into_hydras_files(edits_, today.script(), line.script_args,
                                                 run_.settings.line.defaults);
    LineDraft words(today.line());
    for (const Edit& edit : tuned_.edits) {
      const bool is_on_line =
          edit.place.form == Place::kFlag || edit.place.form == Place::kOverride;
      if (is_on_line && std::ranges::count(edits_, edit) == 0)
        words.repeat({edit.reason, edit.place, edit.after, edit.before});
    }
    line.script_args = words.words();
    const bool needs_new_line =
        std::erase_if(edits_, [](const Edit& edit) { return edit.place.form != Place::kFile; }) >
            0 ||
        !tuned_variables(run_, tuned_).empty();
    return {make_edits(today, edits_, std::move(texts)).patch,
            needs_new_line ? user_command(run_, line) : ""};
  }

  PatchedScript patch_for_script() {
    if (const auto reason = launcher::why_not_confinable()) {
      throw InputError(fmt::format(
          "a patch is checked by running your script confined, which is not possible here because "
          "{}. Run this on another machine, or make the changes that `partune report` lists "
          "yourself",
          *reason));
    }
    const fs::path beside = fs::absolute(request_.database).parent_path();
    const TypedScript script{
        typed_command(recipe_, {working_dir_}),
        {run_.settings.typed.named_job, run_.settings.typed.varied},
        request_.let_run,
        SweepFiles{access(beside.c_str(), W_OK) == 0 ? beside : fs::current_path(), "apply"}
            .views()};
    return patch_script(script, goal_after(ScriptRun(script, {})));
  }

  ScriptGoal goal_after(const ScriptRun& run) {
    const JobOrigin& origin = run.origin();
    mask_messages(Withheld(origin).mask());
    if (launcher::file_name(origin.job.script) != launcher::file_name(run_.script)) {
      throw InputError(fmt::format("`{}` now starts {}, and the sweep tuned {}. Tune it again",
                                   shell_join(origin.typed.words), origin.job.script, run_.script));
    }
    warn_of_drift(origin.command, run_.settings.typed.job_args);
    follow_renamed_files(origin.command);
    DocumentTexts texts = move_into_hydras_files(edits_, origin.command.script(),
                                                 tuned_.script_args, run_.settings.line.defaults);
    EditedJob edited = make_edits(origin.command, edits_, std::move(texts));
    JobCommand wanted = origin.job;
    wanted.script_args = edited.script_args;
    launcher::overlay(wanted.environment, tuned_variables(run_, tuned_));

    ScriptGoal goal{sources_of(run),
                    std::move(edited.patch),
                    flat_settings(origin.job),
                    flat_settings(wanted, edited.texts),
                    run_.settings.writing.output_options,
                    origin.command.script().text};
    std::erase_if(goal.sources,
                  [&](const ShellSource& each) { return goal.documents.contains(each.path); });
    return goal;
  }

  // A file that the script writes may have a new name in each run.
  void follow_renamed_files(const Invocation& today) {
    for (const LineEntry& entry : split_line(run_.settings.typed.job_args)) {
      const std::string& name = entry.first_value().text;
      for (Edit& edit : edits_) {
        if (edit.place.form != Place::kFile || edit.place.name != name) continue;
        const auto is_its_like = [&](const LineEntry& other) {
          return other.name == entry.name && today.files().find(other.first_value().text);
        };
        const auto now = std::ranges::find_if(today.line(), is_its_like);
        if (now != today.line().end() && !today.files().find(name))
          edit.place.name = now->first_value().text;
      }
    }
  }

  // The winner was measured without these changes, though the patch leaves them as they are.
  void warn_of_drift(const Invocation& today, const Words& own_args) const {
    Launch then{.script_args = own_args};
    Launch now{.script_args = today.source().args};
    for (const auto& [path, text] : run_.argument_files) {
      if (!today.files().find(path) || !referenced_names(text).empty()) continue;
      then.files.push_back({path, path, text});
      now.files.push_back({path, path, today.files().at(path).document.text});
    }
    Words changes;
    for (const auto& [reason, place, before, after] : edits_between(then, now)) {
      const std::string name = place.key.empty() ? place.name : place.key;
      const std::string old = shown_value(place, before);
      const std::string value = shown_value(place, after);
      const auto is_the_winners = [&](const Edit& edit) {
        return (edit.place.key.empty() ? edit.place.name : edit.place.key) == name;
      };
      if (std::ranges::none_of(tuned_.edits, is_the_winners) && referenced_names(old).empty() &&
          !names_output(name, run_.settings.writing.output_options) && !name.ends_with("port") &&
          (parse_number(old) || without_dates(old) != without_dates(value)))
        changes.push_back(fmt::format("{} {} -> {}", shown_name(place), old.empty() ? kNotSet : old,
                                      value.empty() ? kNotSet : value));
    }
    if (!changes.empty())
      warn("the winner was measured before these changes, which stay: " + join(changes, ", "));
  }

  const ApplyRequest& request_;
  const Recipe recipe_;
  const storage::Run& run_ = recipe_.run;
  const Launch& tuned_ = recipe_.launches.front();
  const fs::path working_dir_;
  std::vector<Edit> edits_;  // of the line and the files
};

void check_applicable(const ApplyRequest& request, const Recipe& recipe) {
  if (const auto reason = kind_of(recipe.run).reason_not_to_launch()) throw InputError(*reason);
  const Report report = read_report(request.database);
  if (!report.has_finished() && !request.trial_id)
    warn("the sweep has not finished, so this is only its best so far");
  const storage::Trial* baseline = report.baseline();
  const Launch& tuned = recipe.launches.front();
  if (tuned.edits.empty() && tuned_variables(recipe.run, tuned).empty() &&
      (baseline == nullptr || baseline->config.identity() != recipe.trial.config.identity())) {
    throw InputError(fmt::format(
        "{} does not say how trial {} differs from your command. `partune reproduce --export_args "
        "DIR` writes its files and prints its command",
        request.database.string(), recipe.trial.id));
  }
}

void print_diff(const FilePatch& patch, const fs::path& folder) {
  const std::string diff = unified_diff(patch, folder);
  const std::string shown = masked(diff);
  if (shown != diff)
    warn("the diff has $NAME in place of a credential, so only --write can apply it");
  // A terminal must not be steered by a file, but `patch` needs every byte.
  fmt::print("{}", isatty(STDOUT_FILENO) ? printable(shown) : shown);
  std::fflush(stdout);
}

}  // namespace

void apply_winner(const ApplyRequest& request) {
  const fs::path here = fs::current_path();
  Recipe recipe = load_recipe(request.database, request.trial_id, /*as_trial=*/false);
  check_applicable(request, recipe);
  const fs::path recorded_dir = recipe.run.working_dir;
  const auto [patch, new_line, side_effects] = Applier(request, std::move(recipe)).patch();
  fs::current_path(here);

  Words names;
  for (const auto& [path, file] : patch) {
    names.push_back(path.lexically_proximate(here));
    if (!request.working_dir.empty() && is_within(path, recorded_dir) &&
        !is_within(path, request.working_dir))
      throw InputError(
          fmt::format("the command names {} by its full path, outside --working_dir {}",
                      path.string(), request.working_dir));
  }
  print_diff(patch, here);
  if (request.writes) write_patch(patch);
  for (const std::string& each : side_effects) say("This changes too: " + each);
  if (!patch.empty()) {
    say(request.writes ? "Wrote " + join(names, ", ")
                       : "Nothing was written. Add --write to change " + join(names, ", "));
  }
  if (!new_line.empty()) {
    say(fmt::format("{} settings are in the line that you type, so from now on run:\n  {}",
                    patch.empty() ? "The winner's" : "Its other", new_line));
  } else if (patch.empty()) {
    say("Your files have the winner's settings already.");
  }
}

}  // namespace partune::tuner

#include "tuner/reproduce/reproduce.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "launcher/launch.h"
#include "launcher/text.h"
#include "tuner/adopt/real_script.h"
#include "tuner/command/argument_writer.h"
#include "tuner/record/provenance.h"
#include "tuner/record/sweep_files.h"
#include "tuner/record/user_command.h"
#include "tuner/record/withheld_record.h"
#include "tuner/report/report.h"
#include "tuner/reproduce/placement.h"
#include "tuner/reproduce/recovery.h"
#include "tuner/reproduce/script.h"
#include "tuner/reproduce/verify.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"
#include "tuner/text/mask.h"
#include "tuner/text/own_folders.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;
using Action = ReproduceRequest::Action;
using storage::Launch;

fs::path absolute_path(const fs::path& path) {
  return (fs::absolute(path) / "").lexically_normal().parent_path();
}

fs::path choose_working_dir(const ReproduceRequest& request, const storage::Run& run) {
  std::error_code missing;
  if (!request.working_dir.empty()) {
    if (request.action == Action::kPrint || fs::is_directory(request.working_dir, missing))
      return absolute_path(request.working_dir);
    throw InputError(fmt::format("--working_dir {}: there is no such folder", request.working_dir));
  }
  const bool script_makes_it = run.settings.writing.script_writes_files && !request.dry_run &&
                               fs::is_directory(WithheldRecord(run).typed().folder, missing);
  if (script_makes_it || fs::is_directory(run.working_dir, missing))
    return absolute_path(run.working_dir);
  if (request.action != Action::kExport) {
    warn(
        fmt::format("the sweep ran in {}, which is gone, so this folder stands in for it; "
                    "--working_dir names another",
                    run.working_dir));
  }
  return fs::current_path();
}

// Files edited in place belong to the job, wherever that is now.
void follow_working_dir(Recipe& recipe, const fs::path& working_dir) {
  for (Launch& launch : recipe.launches) {
    for (storage::ArgumentFile& file : launch.files) {
      const fs::path relative = fs::path(file.original).lexically_relative(recipe.run.working_dir);
      if (relative.empty() || *relative.begin() == "..") continue;
      if (file.path == file.original) file.path = working_dir / relative;
      file.original = working_dir / relative;
    }
  }
}

void check_output_is_free(const Recipe& recipe) {
  for (const Launch& launch : recipe.launches) {
    std::error_code missing;
    if (!launch.output_dir || fs::is_empty(*launch.output_dir, missing) || missing) continue;
    throw InputError(
        fmt::format("the output directory {} is not empty, and the job might resume from it or "
                    "overwrite it; name another "
                    "with --output_dir, or pass --overwrite",
                    absolute_path(*launch.output_dir).string()));
  }
}

int export_files(const ReproduceRequest& request, const Recipe& recipe,
                 const fs::path& working_dir) {
  Launch launch = relocate_files(recipe.launches.front(), recipe.run.argument_files,
                                 absolute_path(request.export_dir), working_dir, Copies::kExport);
  if (launch.files.empty()) warn("the command has no argument files");
  const storage::Facts values = values_for_files(recipe, launch, {working_dir});
  std::map<std::string, fs::perms> modes;  // by path
  for (storage::ArgumentFile& file : launch.files) {
    modes[file.path] = referenced_names(file.content).empty() ? mode_of(working_dir / file.original)
                                                              : kPrivateMode;
    file.content = with_values(file.content, values);
    if (request.overwrite || !fs::exists(file.path) || read_file(file.path) == file.content)
      continue;
    throw InputError(fmt::format(
        "{} exists and differs; export to another folder, or pass --overwrite", file.path));
  }
  for (const storage::ArgumentFile& file : launch.files) {
    write_file_atomically(file.path, file.content, modes.at(file.path));
    say("Wrote " + file.path);
  }
  fmt::print("{}\n", printable(user_command(recipe.run, launch)));
  return 0;
}

// A new folder for this run's logs and argument files. Nodes that share a disk each get their own.
fs::path new_folder(const fs::path& parent, const std::string& prefix, bool create) {
  for (int count = 1;; ++count) {
    fs::path folder = parent / fmt::format("{}_{}", prefix, count);
    if (!fs::exists(folder) && (!create || make_private_folder(folder))) return folder;
  }
}

// The user's own, or else the database's folder if it can be written to.
fs::path log_parent(const ReproduceRequest& request) {
  if (request.launcher_flags.contains("log_dir"))
    return absolute_path(request.launcher_flags.at("log_dir"));
  const fs::path beside = absolute_path(request.database).parent_path();
  return access(beside.c_str(), W_OK) == 0 ? beside : fs::current_path();
}

fs::path views_in(const fs::path& folder) { return SweepFiles{folder, "reproduce"}.views(); }

launcher::LaunchOptions launch_options(const ReproduceRequest& request, const storage::Run& run,
                                       std::vector<std::string> words,
                                       launcher::Environment environment) {
  if (request.dry_run) words.emplace_back("--dry_run");
  std::ranges::move(script_words(run), std::back_inserter(words));
  const auto options = launcher::parse_launch_options(words, {}, std::move(environment));
  if (!options || options->script != run.script) {
    throw InputError(
        fmt::format("{}: \"{}\" is not a script", request.database.string(), run.script));
  }
  check_shape(run, *options);
  return *options;
}

void describe(const Recipe& recipe, const launcher::LaunchOptions& options,
              std::vector<std::string> drift) {
  say(fmt::format("Trial {}: {}, in {}", recipe.trial.id, recipe.trial.config.summary(),
                  fs::current_path().string()));
  std::ranges::move(find_drift(recipe.run, recipe.launches.front(), options),
                    std::inserter(drift, drift.begin()));
  say(drift.empty() ? "No drift since the sweep." : "Drift since the sweep:");
  for (const std::string& line : drift) say("  " + line);
}

int run_job(const ReproduceRequest& request, Recipe recipe, launcher::LaunchOptions options,
            const Confinement& confinement, const fs::path& log_parent) {
  const bool verifies = request.action == Action::kVerify;
  const fs::path folder =
      new_folder(log_parent, verifies ? "verify" : "reproduce", !request.dry_run);
  options.log_dir = folder;
  if (verifies)
    rename_trial(
        recipe,
        fmt::format("Job{}_{}_{}", recipe.trial.id, folder.filename().string(), options.pod_name),
        folder);
  say("The logs are in " + folder.string());

  // The launcher learns which node this is only once the nodes have met.
  ArgumentWriter writer(folder / "backups");
  std::map<int, Launch> installed;
  const auto install = [&](int node) {
    const auto [entry, is_new] = installed.try_emplace(node);
    Launch& launch = entry->second;
    if (is_new) {
      launch = relocate_files(recipe.launch_of(node), recipe.run.argument_files,
                              folder / "files" / fmt::format("node_{}", node), fs::current_path(),
                              Copies::kNeeded);
    }
    if (is_new && !request.dry_run) {
      for (const storage::ArgumentFile& file : launch.files) {
        // One to edit in place may be gone.
        if (!fs::exists(file.path))
          write_file_atomically(file.path, file.content, mode_of(file.original));
      }
      writer.install({&launch, 1});
    }
    return launch;
  };
  if (verifies && !request.dry_run)
    return verify(recipe, options, confinement, views_in(log_parent), install, request.tolerance);
  return launcher::launch(options, [&](int node) {
    const Launch launch = install(node);
    return launcher::NodeCommand{launch.script_args, launch.env};
  });
}

// Takes the words that the script has worked out today, and lists them as drift.
void follow_script(const JobCommand& today, Recovered& recovered, const fs::path& folder,
                   Recipe& recipe) {
  if (today.script_args != recovered.own_args) {
    recovered.drift.push_back(fmt::format("the script's arguments for the job: {} -> {}",
                                          shell_join(recovered.own_args),
                                          shell_join(today.script_args)));
  }
  for (Launch& launch : recipe.launches)
    launch =
        carry_over(launch, recovered.own_args, recovered.today->command, folder).value_or(launch);
}

// The job needs what the script writes, and only the script knows how to clean up after itself.
int run_through_script(const ReproduceRequest& request, const TunedScript& script,
                       Confinement& confinement, launcher::LaunchOptions options) {
  const std::string line = shell_join(script.typed.words);
  const std::string losses = confinement.early_lines
                                 ? describe_file_changes(confinement.early_lines->view().losses())
                                 : "";
  if (!losses.empty() && !request.overwrite) {
    throw InputError(fmt::format(
        "this job needs files that `{}` writes, and on its way that script would overwrite or "
        "remove something of yours: {}. Pass --overwrite to run it all the same",
        line, losses));
  }
  options.log_dir = new_folder(options.log_dir, "reproduce", true);
  confinement.early_lines.reset();
  say(fmt::format("Running it through `{}`", line));
  return run_tuned_script(script, options);
}

}  // namespace

int reproduce(const ReproduceRequest& request) {
  Recipe recipe =
      load_recipe(request.database, request.trial_id, request.action == Action::kVerify);
  if (!request.expected_fingerprint.empty() &&
      request.expected_fingerprint != fingerprint(recipe.trial.config)) {
    throw InputError(
        fmt::format("--expect {}: trial {} of {} is now another configuration, {}, so this command "
                    "comes from an "
                    "earlier sweep. Name that sweep's database instead; --fresh renames it to "
                    "{}.archived-DATE.db",
                    request.expected_fingerprint, recipe.trial.id, request.database.string(),
                    recipe.trial.config.summary(), request.database.stem().string()));
  }
  if (request.action == Action::kVerify) check_verifiable(recipe);
  const fs::path working_dir = choose_working_dir(request, recipe.run);
  follow_working_dir(recipe, working_dir);
  if (!request.output_dir.empty()) redirect_output(recipe, absolute_path(request.output_dir));
  if (request.action == Action::kExport) return export_files(request, recipe, working_dir);

  Confinement confinement = request.confinement;
  confinement.add_writable(recipe.run.settings.writing.writable, {});
  if (request.action == Action::kVerify && !request.dry_run) confinement.require_possible();
  const fs::path parent = log_parent(request);
  const Recovery recovery{working_dir, request.keep_environment, &confinement, views_in(parent)};
  Recovered recovered;
  if (request.action != Action::kPrint) {
    recovered = request.dry_run ? Recovered{preview_withheld(recipe, recovery)}
                                : recover_withheld(recipe, recovery);
  }
  const launcher::Environment environment =
      restored_environment(recipe.run, launcher::current_environment(), request.keep_environment);
  const std::vector<std::string> words =
      launcher_words(recipe.run, request.launcher_flags, environment);
  if (request.action == Action::kPrint) {
    fmt::print("{}", render_script(recipe, {working_dir, words, request.overwrite}));
    return 0;
  }
  const bool needs_script = recipe.run.settings.writing.script_writes_files;
  const JobCommand* today = needs_script && recovered.today ? &recovered.today->job : nullptr;
  fs::current_path(today ? today->folder : working_dir);
  launcher::LaunchOptions options = launch_options(request, recipe.run, words, environment);
  // The script would ignore these flags, and its other lines would still use the old folder.
  const bool is_moved = !request.output_dir.empty() ||
                        request.launcher_flags.size() > request.launcher_flags.count("log_dir");
  const bool is_real = request.action == Action::kRun;
  const Launch recorded = recipe.launches.front();
  if (today && !(is_real && is_moved)) follow_script(*today, recovered, parent, recipe);
  describe(recipe, options, std::move(recovered.drift));
  if (is_real && !request.dry_run && !request.overwrite) check_output_is_free(recipe);
  if (is_real && needs_script && is_moved) {
    warn(
        "with --output_dir or launcher flags the job does not start through your script, so it may "
        "lack files that the script writes");
  } else if (is_real && needs_script && request.dry_run) {
    say(fmt::format("The job would start through `{}`",
                    shell_join(WithheldRecord(recipe.run).typed().words)));
  } else if (is_real && today) {
    options.log_dir = parent;
    return run_through_script(
        request, {recovered.today->typed, recovered.today->hints, recovered.own_args, recorded},
        confinement, options);
  }
  if (is_real) confinement.early_lines.reset();
  return run_job(request, std::move(recipe), options, confinement, parent);
}

}  // namespace partune::tuner

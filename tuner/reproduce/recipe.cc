#include "tuner/reproduce/recipe.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "launcher/text.h"
#include "tuner/invocation/names.h"
#include "tuner/invocation/recorded.h"
#include "tuner/plan/sweep_kind.h"
#include "tuner/record/provenance.h"
#include "tuner/record/resume.h"
#include "tuner/record/score_scale.h"
#include "tuner/report/report.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;
using storage::ArgumentFile;
using storage::Launch;

// How much longer than in the sweep a start may take when caches are cold.
constexpr double kColdStartS = 15;
constexpr double kColdStartFactor = 4;

void replace_last(std::string& text, const std::string& part, const std::string& replacement) {
  const std::size_t at = text.rfind(part);
  if (at != std::string::npos) text.replace(at, part.size(), replacement);
}

std::string_view last_part(std::string_view dotted) { return dotted.substr(dotted.rfind('.') + 1); }

fs::path resolved(const fs::path& working_dir, const std::string& name) {
  return (working_dir / name).lexically_normal();
}

bool still_holds(const fs::path& path, const std::string& content) {
  std::error_code missing;
  return fs::file_size(path, missing) == content.size() && read_file(path) == content;
}

fs::path common_folder(const std::vector<ArgumentFile>& files) {
  fs::path common = fs::path(files.front().path).parent_path();
  const auto is_outside = [&](const ArgumentFile& file) {
    return *fs::path(file.path).lexically_relative(common).begin() == "..";
  };
  while (common.has_relative_path() && std::ranges::any_of(files, is_outside))
    common = common.parent_path();
  return common;
}

// The files that the launch reads where they lie, if they must be copied. They go together, since
// one may include another by a relative name.
std::vector<ArgumentFile> unedited_copies(const Launch& launch,
                                          const storage::Facts& unedited_files,
                                          const fs::path& working_dir, Copies copies) {
  std::vector<ArgumentFile> files;
  bool is_needed = copies != Copies::kNeeded;
  for (const auto& [name, content] : unedited_files) {
    const fs::path path = resolved(working_dir, name);
    const auto is_its_copy = [&](const ArgumentFile& file) {
      return fs::weakly_canonical(resolved(working_dir, file.original)) ==
             fs::weakly_canonical(path);
    };
    if (std::ranges::any_of(launch.files, is_its_copy)) continue;
    is_needed = is_needed || !still_holds(path, content);
    files.push_back({name, path, content});
  }
  return is_needed ? files : std::vector<ArgumentFile>{};
}

}  // namespace

Launch Recipe::launch_of(int node) const {
  const auto own = std::ranges::find(launches, node, &Launch::node);
  if (own != launches.end()) return *own;
  Launch launch = launches.front();
  launch.node = node;
  // The folders that hold one for each node.
  std::vector<std::string> parents{"final/output"};
  if (!launch.is_final)
    parents = {launch.env[kTrialVariable], launch.env[kTrialVariable] + "/output"};
  change_texts(launch, [&](const std::string& /*name*/, std::string& value) {
    for (const std::string& parent : parents) {
      replace_last(value, fmt::format("/{}/node_0", parent),
                   fmt::format("/{}/node_{}", parent, node));
    }
  });
  return launch;
}

Recipe load_recipe(const fs::path& database, std::optional<std::int64_t> trial_id, bool as_trial) {
  const storage::Reader reader(database);
  const Report report = make_report(reader, database);
  if (!trial_id && report.winner() == nullptr) {
    throw InputError(database.string() +
                     " has no winner; --trial N runs any trial that `partune report` lists");
  }
  const std::int64_t id = trial_id ? *trial_id : report.winner()->typical_trial_id;
  if (std::ranges::count(report.trials, id, &storage::Trial::id) == 0) {
    throw InputError(fmt::format("--trial {}: {} has no such trial; `partune report` lists them",
                                 id, database.string()));
  }
  Recipe recipe{.run = report.run, .trial = report.trial(id), .launches = reader.launches(id)};
  std::erase_if(recipe.launches, [&](const Launch& launch) { return launch.is_final == as_trial; });
  if (recipe.launches.empty() || recipe.launches.front().program.empty()) {
    throw InputError(fmt::format(
        "{} holds no command for trial {}{}", database.string(), id,
        recipe.trial.is_imported()
            ? ", which comes from a history file; a sweep with resume_csv_file_path can launch it"
            : ""));
  }
  for (const storage::Run& run : reader.runs()) {
    if (run.id == recipe.trial.run_id && !run.script.empty()) recipe.run = run;
  }
  if (const auto place = report.place(id)) {
    recipe.standing = report.ranking.standings[*place - 1];
    recipe.standing->score /= ScoreScale(report.run, report.trials).factor(recipe.trial);
  }
  storage::Run& run = recipe.run;
  run.hardware = kind_of(run).footprint(run.hardware, recipe.trial.config);
  run.simulated_nodes = std::min(run.simulated_nodes, run.hardware.nodes);
  if (as_trial) {
    recipe.policy = policy_for(run, recorded_limits(run), reader);
    if (auto& startup_s = recipe.policy.slowest_startup_s)
      startup_s = kColdStartS + kColdStartFactor * *startup_s;
    recipe.policy.look = TrialPolicy::Look::kLong;
  }
  return recipe;
}

void redirect_output(Recipe& recipe, const std::string& output_dir) {
  std::vector<std::string> options = recipe.run.settings.writing.output_options;
  options.insert(options.end(), {kOutputVariable, "output_dir"});
  for (Launch& launch : recipe.launches) {
    if (!launch.output_dir)
      throw InputError("--output_dir: the recorded command names no output directory");
    const std::string old_dir = *launch.output_dir;
    const std::string new_dir = recipe.launches.size() == 1
                                    ? output_dir
                                    : fmt::format("{}/node_{}", output_dir, launch.node);
    change_texts(launch, [&](const std::string& name, std::string& value) {
      const auto is_named = [&](const std::string& option) {
        return same_option(last_part(name), last_part(option));
      };
      if (std::ranges::any_of(options, is_named) &&
          (value + "/").starts_with(old_dir.ends_with('/') ? old_dir : old_dir + "/")) {
        value = new_dir + (old_dir.ends_with('/') ? "/" : "") +
                value.substr(std::min(old_dir.size(), value.size()));
      }
    });
  }
}

void rename_trial(Recipe& recipe, const std::string& name, const fs::path& folder) {
  for (Launch& launch : recipe.launches) {
    const std::string old_name = launch.env[kTrialVariable];
    change_texts(launch, [&](const std::string& /*name*/, std::string& value) {
      const std::size_t own = value.rfind("/" + old_name + "/output/node_");
      if (own != std::string::npos && value.starts_with('/')) {
        value = (folder / name).string() + value.substr(own + 1 + old_name.size());
      } else {
        replace_last(value, "/" + old_name + "/node_", "/" + name + "/node_");
      }
    });
    launch.env[kTrialVariable] = name;
  }
}

Launch relocate_files(Launch launch, const storage::Facts& unedited_files, const fs::path& folder,
                      const fs::path& working_dir, Copies copies) {
  std::map<fs::path, fs::path> moves;
  std::set<fs::path> taken;
  const auto move = [&](ArgumentFile& file, const fs::path& name) {
    fs::path target = folder / name;
    for (int count = 2; !taken.insert(target).second; ++count)
      target = folder / fmt::format("file_{}", count) / name;
    moves[resolved(working_dir, file.path)] = target;
    if (target.extension() == ".py") {
      std::string& imports = launch.env["PYTHONPATH"];
      imports.replace(0, imports.find(':'), target.parent_path());
    }
    file.path = target;
  };
  std::vector<ArgumentFile> unedited = unedited_copies(launch, unedited_files, working_dir, copies);
  const fs::path common = unedited.empty() ? fs::path() : common_folder(unedited);
  for (ArgumentFile& file : unedited) move(file, fs::path(file.path).lexically_relative(common));
  for (ArgumentFile& file : launch.files) {
    if (file.path != file.original || copies == Copies::kExport)
      move(file, fs::path(file.path).filename());
  }
  std::ranges::move(unedited, std::back_inserter(launch.files));
  change_texts(launch, [&](const std::string& /*name*/, std::string& value) {
    const auto moved = moves.find(resolved(working_dir, value));
    if (moved != moves.end()) value = moved->second;
  });
  return launch;
}

}  // namespace partune::tuner

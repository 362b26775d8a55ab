// How a Sweep describes itself to the record and to the other nodes, and opens its run.
#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "launcher/cluster/address.h"
#include "launcher/text.h"
#include "tuner/invocation/interpreter.h"
#include "tuner/record/code_version.h"
#include "tuner/record/foreign_history.h"
#include "tuner/record/job_inputs.h"
#include "tuner/record/provenance.h"
#include "tuner/record/resume.h"
#include "tuner/record/score_scale.h"
#include "tuner/record/user_command.h"
#include "tuner/record/withheld_record.h"
#include "tuner/run/slurm_job.h"
#include "tuner/sweep/sweep.h"
#include "tuner/text/builtin.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

constexpr const char* kClusterSize = "cluster size";
// Beyond this, statically ruled-out configurations are stored only as counts.
constexpr std::size_t kMaxListedRuledOut = 10'000;

// "./a.json" and "a.json" are one command.
// A shell script often puts the date into the names of its outputs, and is still the same job.
std::string normal_command(std::vector<std::string> words, bool is_from_script) {
  const RE2 names_output(
      "(?i)-[-\\w.]*(dir|save|load|out|log|name|path|file)[-\\w]*(=.*)?|[\\w.]*(dir|name)=.*");
  bool follows_output = false;
  for (std::string& word : words) {
    const bool is_output = RE2::FullMatch(word, names_output);
    std::error_code absent;
    const bool is_new_path =
        word.find('/') != word.npos && !fs::exists(word.substr(word.find('=') + 1), absent);
    if (is_from_script && (is_output || follows_output || is_new_path)) word = without_dates(word);
    follows_output = is_output;
    if (word.starts_with("./")) word = fs::path(word).lexically_normal();
  }
  return shell_join(words);
}

}  // namespace

storage::Facts Sweep::defining_facts(const Mask& mask) const {
  const auto& [options, shape] = allocation_.share();
  std::vector<std::string> command = program_;
  command.insert(command.end(), options.script_args.begin(), options.script_args.end());
  for (std::string& word : command) word = mask.hide(word);
  storage::Facts facts = spec_.defining_keys;
  for (auto& [key, value] : facts) value = with_names(mask.hide(value));
  facts["command"] = normal_command(std::move(command), flags_.line.is_from_script);
  if (!options.wrapper.empty()) facts["limits"] = launcher::join(options.wrapper, " ");
  facts[kClusterSize] =
      fmt::format("{} x {} {}", shape.nodes, shape.devices_per_node, shape.device_kind);
  facts["script checksum"] = script_checksum(options.script).value_or("");
  storage::Facts files = commands_->source_files();
  for (const fs::path& path : flags_.origin.command.files().other_files())
    files.emplace(path, read_file(path));
  for (const auto& [path, content] : files) {
    // One that the script writes is among the inputs, since it may hold a date or a port.
    if (launcher::as_job_sees(path) == path)
      facts[fmt::format("{}{}, checksum", kArgumentFileFact, path)] = checksum(mask.hide(content));
  }
  if (!gpus_.empty()) {
    facts["GPU model"] = gpus_.front().model;
    facts["GPU driver"] = gpus_.front().driver_version;
  }
  return facts;
}

Hello Sweep::introduction() const {
  Hello hello{.host = launcher::host_name(), .should_match = defining_facts(withheld_.mask())};
  for (const auto& [key, value] : spec_.defining_keys)
    hello.must_match[key] = hello.should_match[key];
  if (fs::exists(main_files_.database()) || fs::exists(files().database())) {
    hello.claim = Claim::kHasDatabase;
  }
  hello.must_match["the tuner file's checksum"] = checksum(spec_.json);
  hello.must_match["trials at once"] = std::to_string(allocation_.slots().size());
  hello.must_match["partune version"] = version();
  hello.must_match.insert(hello.should_match.extract(kClusterSize));
  std::erase_if(hello.should_match,
                [&](const auto& fact) { return hello.must_match.contains(fact.first); });
  return hello;
}

storage::Run Sweep::describe_run() const {
  const auto& [options, shape] = allocation_.share();
  const search::Problem& problem = plan_.problem;
  storage::Run run{.started_unix_s = storage::unix_now_s(),
                   .name = main_files_.stem,
                   .tuner_file = spec_.path,
                   .spec_json = spec_.json,
                   .metric_name = spec_.metric.name,
                   .goal = problem.goal,
                   .algorithm = problem.options.algorithm,
                   .model = problem.model,
                   .hardware = problem.hardware,
                   .script = options.script,
                   .python = options.python,
                   .working_dir = fs::current_path(),
                   .simulated_nodes = options.simulate_nodes,
                   .defining = defining_facts(withheld_.mask()),
                   .versions = interpreter_versions(program_.front(), options.environment),
                   .environment = relevant_environment(options.environment),
                   .launcher = launcher_facts(options, shape),
                   .settings = settings_of(spec_),
                   .argument_files = commands_->source_files(),
                   .settings_files = read_settings_files(flags_.origin.command),
                   .code = code_checksums(flags_.origin.command)};
  run.versions["partune"] = version();
  std::vector<std::string> variables_read = commands_->applied().through_variables;
  std::ranges::transform(variables_read, variables_read.begin(), variable_for);
  record_confinement(run);
  record_withheld(withheld_, flags_.origin, defining_facts({}), run);
  record_launcher_line(flags_.line, variables_read, withheld_, run);
  note_what_command_needs(withheld_, options.script_args, run);
  if (problem.baseline) record_what_baseline_leaves_out(run);
  using Batch = AppliedDimensions::Batch;
  if (const Batch batch = commands_->applied().batch;
      spec_.step_unit.empty() && batch != Batch::kKept) {
    run.settings.measuring.step_unit = batch == Batch::kUnknown ? kUnknownStepUnit : kMicroBatch;
  }
  if (const auto commit = git_commit_of(options.script)) run.versions["git commit"] = *commit;
  if (const auto& unapplied = commands_->applied().unapplied; !unapplied.empty()) {
    run.notes["not_applied"] =
        "searched but not applied, because nothing passes it to the script: " +
        launcher::join(unapplied, ", ");
  }
  if (!commands_->applied().checkpoints.empty())
    run.notes[kCheckpointNote] = masked(commands_->applied().checkpoints);
  int count = 0;
  for (const std::string& note : commands_->applied().dropped)
    run.notes[fmt::format("dropped_{}", ++count)] = masked(note);
  return run;
}

// A real job that has been launched rewrites its checkpoints, which trials may have read.
Strictness Sweep::strictness() const {
  const bool is_inferred = flags_.inferred.has_value();
  return {flags_.allow_changes, flags_.line.is_from_script, is_inferred,
          is_inferred && !fs::exists(main_files_.folder / "best_cfg")};
}

void Sweep::record_confinement(storage::Run& run) const {
  const Confinement& confinement = flags_.confinement;
  run.settings.writing.writable = confinement.writable;
  record_sources_of_script(flags_.origin,
                           confinement.early_lines ? confinement.early_lines->view().files_read()
                                                   : std::vector<fs::path>{},
                           run);
  if (!confinement.early_lines) return;
  std::vector<launcher::FileChange> written = confinement.early_lines->view().changes();
  std::erase_if(written, std::mem_fn(&launcher::FileChange::is_removed));
  run.settings.writing.script_writes_files = !written.empty();
  for (const auto& [path, content] : commands_->source_files()) {
    if (launcher::as_job_sees(path) != path)
      run.settings.inputs.merge(stamps_of_inputs({{fs::path(path)}}));
  }
  // The command has copies of its argument files.
  std::erase_if(written, [&](const launcher::FileChange& change) {
    return commands_->source_files().contains(fs::proximate(change.path));
  });
  const auto holds_job = [](const launcher::FileChange& change) {
    return launcher::lies_in(fs::current_path().native(), change.path.native());
  };
  const auto folder = std::ranges::find_if(written, holds_job);
  const std::string files =
      folder != written.end() ? folder->path.string() : describe_file_changes(written);
  if (files.empty()) return;
  run.notes["early_lines"] = withheld_.mask().hide(fmt::format(
      "what your script writes before its launcher ({}) was thrown away, and the command may need "
      "it. Put the changes into the script, or use --launch or `partune reproduce`",
      files));
}

void Sweep::record_what_baseline_leaves_out(storage::Run& run) const try {
  const Site site{.stage = Site::Stage::kFinal, .restates_baseline = true};
  record_defaults(
      hidden({commands_->build(*plan_.problem.baseline, site)}, withheld_.mask()).front(), run);
} catch (const InputError&) {
  return;  // run_cmd cannot express the user's settings, so nothing is taken for a default
}

// So that an imported trial can be launched if it wins.
void Sweep::give_imported_trials_launches(storage::Writer& store,
                                          const std::vector<storage::Trial>& trials) const {
  std::map<std::int64_t, std::vector<storage::Launch>> by_id;
  for (const storage::Trial& trial : trials) {
    if (!trial.is_imported() || trial.out_of_space || !store.launches(trial.id).empty()) continue;
    const std::string name =
        trial_name(trial.id, trial.config, trial.global_batch_size) + "_imported";
    by_id[trial.id] = launches(trial.config, {.name = name, .folder = main_files_.folder / name});
    std::ranges::move(final_launches(trial.config, name), std::back_inserter(by_id[trial.id]));
    by_id[trial.id] = hidden(std::move(by_id[trial.id]), withheld_.mask());
  }
  store.add_launches(by_id);
}

std::pair<storage::Writer, storage::Run> Sweep::begin_run() {
  const SweepFiles own = files();
  bool fresh = flags_.fresh;
  // They name trials of the main sweep.
  auto retries = own.stem == main_files_.stem ? flags_.retries : std::vector<std::string>{};
  const bool discards = fresh || !retries.empty();
  const OncePerJob once(own.job_marker(), allocation_.whole().environment);
  if (discards && once.is_done()) {
    say("This job was requeued, so --fresh and --retry do not apply a second time");
    fresh = false;
    retries.clear();
  }
  if (fresh && (fs::exists(own.database()) || fs::exists(own.history_csv()))) {
    say(fmt::format("The earlier sweep is now {}*", (own.folder / archive(own).stem).string()));
  }

  refuse_emptied_database(own);
  storage::Writer store(own.database());
  std::vector<storage::Trial> trials = store.trials();
  learn_from_record(store, trials);
  add_warm_starts();
  storage::Run run = describe_run();
  const std::vector<storage::Run> runs = store.runs();
  check_resumable(own.database(), runs, trials, strictness(), withheld_, defining_facts({}), run);
  const ForeignHistory foreign(spec_, own, plan_.problem, trials);
  mark_out_of_space(spec_, plan_.problem, trials);
  set_aside(retries, trials);
  set_aside_cut_short(spec_.limits, runs.empty() ? nullptr : &runs.back(), trials);
  if (flags_.inferred) flags_.inferred->save();
  store.save_standing(trials);
  note_changed_code(runs, trials, run);

  const search::History history = storage::history_of(trials);
  std::vector<search::RuledOut> pruned = list_ruled_out(spec_, plan_, kMaxListedRuledOut);
  std::ranges::move(remove_duplicates(history), std::back_inserter(pruned));
  run.candidate_count = std::ssize(plan_.problem.candidates);
  store.begin_run(run, pruned, plan_.ruled_out);
  for (const std::string& line : foreign.record(store, run, trials)) say(line);
  give_imported_trials_launches(store, trials);
  if (discards) once.mark_done();
  if (own.stem == main_files_.stem) {  // a lesson may lead to another run
    flags_.fresh = false;
    flags_.retries.clear();
  }

  if (flags_.searches_nothing) return {std::move(store), std::move(run)};
  const auto reused =
      std::ranges::count_if(history, [](const auto& each) { return each.result.has_value(); });
  const std::string what =
      !spec_.search.finds_knobs ? fmt::format("{} candidates", run.candidate_count)
      : run.candidate_count == 1
          ? "the job's settings"
          : fmt::format("{} candidates and the job's settings", run.candidate_count);
  say(fmt::format("Searching {} with {}{}; the record is {}", what, run.algorithm,
                  reused > 0 ? fmt::format(", resuming after {} finished trials", reused) : "",
                  own.database().string()));
  return {std::move(store), std::move(run)};
}

}  // namespace partune::tuner

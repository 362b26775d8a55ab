#include "tuner/record/resume.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <unordered_set>
#include <utility>

#include "storage/reader.h"
#include "tuner/record/job_inputs.h"
#include "tuner/record/provenance.h"
#include "tuner/record/withheld_record.h"
#include "tuner/text/display.h"
#include "tuner/text/document.h"
#include "tuner/text/errors.h"

namespace partune::tuner {
namespace {

// How many steps a trial may take makes no difference to what it measures.
storage::Facts without_trial_length(storage::Facts defining) {
  const auto stage = defining.find("run_cmd.search_stage");
  if (stage == defining.end()) return defining;
  Node edits = parse_document(stage->second, Syntax::kJson, stage->first).root;
  edits.erase("steps");
  stage->second = to_compact_json(edits);
  return defining;
}

// A newer partune may extend a built-in preset. Where the user's own file says what it said before,
// that is no change of the job.
storage::Facts with_todays_preset(const storage::Run& last, const storage::Run& run) {
  const auto own = [](const storage::Run& each, std::string_view key) {
    const Node root = parse_document(each.spec_json, Syntax::kJson, each.tuner_file).root;
    return root.find(key) ? *root.find(key) : Node{};
  };
  storage::Facts defining = last.defining;
  const std::string framework = own(run, "framework").text;
  if (framework.empty() || has_document_extension(framework) ||
      framework != own(last, "framework").text ||
      to_compact_json(own(last, "run_cmd")) != to_compact_json(own(run, "run_cmd"))) {
    return defining;
  }
  const auto is_edit = [](const auto& fact) { return fact.first.starts_with("run_cmd."); };
  std::erase_if(defining, is_edit);
  std::ranges::copy_if(run.defining, std::inserter(defining, defining.end()), is_edit);
  return defining;
}

// Only a preset can change what it defines while the tuner file stays the same.
bool is_new_preset(const storage::Run& last, const storage::Run& run) {
  const auto of_the_user = [](storage::Facts defining) {
    std::erase_if(defining, [](const auto& fact) {
      return fact.first.starts_with("run_cmd.") || fact.first.starts_with("metric_cfg.");
    });
    return defining;
  };
  return last.spec_json == run.spec_json && of_the_user(last.defining) == of_the_user(run.defining);
}

// With $NAME for the withheld values that the user set, so that a new one is noticed too.
storage::Facts shown_environment(const storage::Run& run) {
  storage::Facts variables = run.environment;
  for (const auto& [name, value] : run.settings.line.variables) {
    if (!referenced_names(value).empty()) variables[name] = with_names(value);
  }
  return variables;
}

void note_changes(const std::vector<std::string>& changes,
                  const std::vector<storage::Trial>& trials, storage::Run& run) {
  const std::string note = fmt::format("trials up to {} ran before these changes: {}",
                                       trials.back().id, fmt::join(changes, "; "));
  warn(note);
  std::string& notes = run.notes[kChangesNote];
  notes += (notes.empty() ? "" : ". ") + note;
}

bool holds_a_result(const storage::Trial& trial) { return trial.result && !trial.set_aside; }

}  // namespace

void check_resumable(const std::filesystem::path& database,
                     const std::vector<storage::Run>& earlier_runs,
                     const std::vector<storage::Trial>& trials, Strictness strictness,
                     const Withheld& withheld, const storage::Facts& true_defining,
                     storage::Run& run) {
  // Correcting a mistake that kept every trial from working needs no flag.
  if (earlier_runs.empty() || std::ranges::none_of(trials, holds_a_result)) return;
  const storage::Run last = comparable(earlier_runs.back(), run, withheld, true_defining);
  if (last.notes.contains(kChangesNote)) run.notes[kChangesNote] = last.notes.at(kChangesNote);
  if (last.defining.empty()) return;  // imported: nothing is known to compare with

  const bool allow_changes = strictness.allows_changes;
  run.settings.inputs.merge(stamps_today(last));
  InputChanges inputs = changes_of_inputs(last, run, withheld);
  if (!strictness.minds_variables) inputs.of_command.clear();  // the drift below names them
  if (!strictness.minds_files && !inputs.of_files.empty())
    note_changes(std::exchange(inputs.of_files, {}), trials, run);

  std::vector<std::string> drift =
      describe_changes(shown_environment(last), shown_environment(run));
  std::ranges::move(WithheldRecord(last).changes(withheld), std::back_inserter(drift));
  if (!drift.empty() && inputs.of_command.empty()) {
    warn(fmt::format("the environment differs from the earlier trials': {}",
                     fmt::join(drift, "; ")));
  }
  // A file that the unchanged command names, and that was not there at first, is the job's output.
  if (last.defining.contains("command") && last.defining.at("command") == run.defining["command"]) {
    std::erase_if(run.defining, [&](const auto& fact) {
      return fact.first.starts_with(kArgumentFileFact) && !last.defining.contains(fact.first);
    });
  }
  const auto lasting = [&](const storage::Facts& facts) {
    return without_trial_length(strictness.is_from_script ? without_passing_values(facts) : facts);
  };
  std::vector<std::string> changes =
      describe_changes(lasting(with_todays_preset(last, run)), lasting(run.defining));
  const bool has_same_inputs = inputs.of_command.empty() && inputs.of_files.empty();
  std::ranges::move(inputs.of_command, std::back_inserter(changes));
  std::ranges::move(inputs.of_files, std::back_inserter(changes));
  if (changes.empty()) return;
  const auto path_of = [](const storage::Run& each) {
    return std::filesystem::path(each.working_dir) / each.tuner_file;
  };
  std::error_code missing;
  if (!allow_changes && !std::filesystem::equivalent(path_of(last), path_of(run), missing) &&
      std::filesystem::exists(path_of(last), missing) && last.tuner_file != run.tuner_file) {
    throw InputError(fmt::format(
        "{} holds the sweep of another tuner file, {}, which is a different job:\n  {}\nGive this "
        "one its own folder with --sweep_dir",
        database.string(), path_of(last).lexically_normal().string(), fmt::join(changes, "\n  ")));
  }
  if (!allow_changes && has_same_inputs && is_new_preset(last, run)) {
    throw InputError(fmt::format(
        "{} was begun with another version of its preset, which gave trials other settings than "
        "today's does. Your tuner file is unchanged. Pass --allow_changes to keep those trials and "
        "go on, or --fresh to archive that sweep and start a new one",
        database.string()));
  }
  if (!allow_changes) {
    throw InputError(fmt::format(
        "{} holds trials of a different job. Changed since then:\n  {}\nPass --fresh to archive "
        "that sweep and start a new one, --sweep_dir to keep both, or --allow_changes to go on "
        "with its trials anyway",
        database.string(), fmt::join(changes, "\n  ")));
  }
  note_changes(changes, trials, run);
}

void mark_out_of_space(const Spec& spec, const search::Problem& problem,
                       std::vector<storage::Trial>& trials) {
  if (trials.empty()) return;
  std::unordered_set<std::string> allowed;
  for (const search::Config& each : problem.candidates) allowed.insert(each.identity());
  for (const search::Config& each : problem.long_shots) allowed.insert(each.identity());
  for (storage::Trial& trial : trials) {
    const bool is_other_batch =
        trial.is_imported() &&
        trial.global_batch_size != kind_of(spec).model_for(spec, trial.config).global_batch_size;
    trial.out_of_space =
        is_other_batch ||
        !allowed.contains(
            search::KnobSetting::of(trial.config, problem.knobs).candidate.identity());
  }
}

void set_aside_cut_short(const Limits& limits, const storage::Run* last_run,
                         std::vector<storage::Trial>& trials) {
  const bool wants_more_steps = last_run && recorded_limits(*last_run).min_steps < limits.min_steps;
  for (storage::Trial& trial : trials) {
    if (!trial.result) continue;
    const search::Result& result = *trial.result;
    trial.set_aside |= result.cause == search::Cause::kTimeLimit && !result.score &&
                       result.duration_s < limits.max_time_per_task_s;
    trial.set_aside |= wants_more_steps && result.cut_short && result.steps < limits.min_steps;
  }
}

void set_aside(const std::vector<std::string>& selectors, std::vector<storage::Trial>& trials) {
  for (const std::string& selector : selectors) {
    const std::optional<search::Outcome> outcome = search::parse_outcome(selector);
    bool is_known = outcome.has_value();
    for (storage::Trial& trial : trials) {
      const bool has_id = std::to_string(trial.id) == selector;
      is_known |= has_id;
      if (trial.result && (has_id || trial.result->outcome == outcome)) trial.set_aside = true;
    }
    if (!is_known) {
      throw InputError(fmt::format(
          "--retry {}: no trial has that id, and it is not an outcome such as oom, error or hang; "
          "`partune report` lists the trials",
          selector));
    }
  }
}

search::PastSweep load_past_sweep(const std::filesystem::path& database) {
  const storage::Reader reader(database);
  search::History history = storage::history_of(reader.trials());
  std::erase_if(history, [](const search::Observation& trial) { return !trial.result; });
  const std::vector<storage::Run> runs = reader.runs();
  if (history.empty() || runs.empty()) {
    throw InputError(database.string() + " holds no finished trial; name another sweep's database");
  }
  return {runs.back().model, runs.back().hardware, runs.back().goal.direction, std::move(history)};
}

TrialPolicy policy_for(const storage::Run& run, const Limits& limits,
                       const storage::Reader& store) {
  TrialPolicy policy{.direction = run.goal.direction,
                     .time_limit_s = limits.max_time_per_task_s,
                     .early_stop = limits.early_stop,
                     .hang_detection = limits.hang_detection,
                     .min_steps = static_cast<std::size_t>(limits.min_steps),
                     .long_look_steps = static_cast<std::size_t>(limits.long_trial_steps),
                     .long_look_s = limits.long_trial_s};
  for (const search::Requirement& each : run.goal.requirements)
    policy.required_figures.push_back(each.figure());
  for (const storage::Trial& trial : store.trials()) {
    if (trial.counts() && trial.result) policy.learn(*trial.result);
  }
  return policy;
}

}  // namespace partune::tuner

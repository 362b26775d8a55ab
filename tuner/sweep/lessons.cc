// What a Sweep learns of the job from its trials: the script's options, its knobs, and mistakes in
// the plan.
#include <fmt/core.h>

#include <algorithm>

#include "launcher/text.h"
#include "tuner/command/knobs.h"
#include "tuner/command/lacking_flags.h"
#include "tuner/spec/knob_table.h"
#include "tuner/sweep/sweep.h"

namespace partune::tuner {
namespace {

bool is_mislabelled(const storage::Trial& trial) {
  const std::optional<search::Probed>& probed = trial.result->training.probed;
  return trial.result->score && probed && probed->recomputes == true &&
         trial.config[search::Dim::kRecompute] == 0;
}

}  // namespace

void Sweep::find_knobs() {
  std::vector<FoundKnob> found = tuner::find_knobs(
      spec_, flags_.origin.command, plan_.problem.hardware, lessons_.script, lessons_.probed);
  plan_.problem.knobs.clear();
  for (const FoundKnob& each : found) plan_.problem.knobs.push_back(each.knob);
  commands_->set_knobs(std::move(found));
  if (lessons_.baseline_recomputes) {  // although the preset's own setting is off
    commands_->set_recompute_switches(find_recompute_switches(
        spec_, flags_.origin.command, plan_.problem.hardware, lessons_.script, lessons_.probed));
  }
  commands_->set_length(lessons_.probed.has_trainer
                            ? std::nullopt
                            : find_length(flags_.origin.command, lessons_.script));
}

std::string Sweep::describe_knobs() const {
  Words names;
  for (const search::Knob& knob : plan_.problem.knobs) {
    if (knob.own + 1 < knob.values.size() && knob.part != search::Knob::Part::kMemory)
      names.push_back(knob.name);
  }
  return names.empty() ? "" : "Settings that the search may try: " + launcher::join(names, ", ");
}

// Only the baseline's origins are used, and only workers that it lacks can lose a cache.
std::string Sweep::probe_study_for(const search::Config& config) const {
  const std::optional<search::Config>& baseline = plan_.problem.baseline;
  if (!baseline) return "";
  if (config.identity() == baseline->identity()) return spec_.search.finds_knobs ? "origins" : "";
  return lessons_.probed.loader_workers == 0 ? "cache" : "";
}

void Sweep::study(storage::Trial& trial, const Verdict& verdict, bool is_own) {
  const std::vector<search::DeclaredOption>& options = verdict.options;
  search::Training& training = trial.result->training;
  for (const search::Knob& knob : plan_.problem.knobs) {
    if (!knob.changes.empty() && !search::is_null(trial.config.get(knob.name)))
      training.known_changes.push_back(knob.changes);
  }
  for (const auto& [knob, value] : commands_->knob_values(trial.config)) {
    if (trial.result->score && knob->is_refuted_by(value, training.probed, lessons_.probed))
      training.refuted_setting = knob->target.name;
  }
  if (training.probed && plan_.problem.hardware.is_cpu)  // no device shows workers that it started
    training.cards_taken = training.probed->workers;
  // The probe then saw the length of the trial, and not that of the job.
  const auto may_shorten = [](const EditRule& rule) {
    return rule.preset_entry.empty() || rule.preset_entry == "steps";
  };
  if (training.probed && std::ranges::any_of(spec_.run_cmd.search_stage, may_shorten))
    training.probed->job_steps = 0;
  if (training.probed && !training.probed->has_trainer) {
    const auto named = find_length(flags_.origin.command, {.options = options});
    const double steps = named ? search::as_number(named->own).value() : 0;
    if (steps >= trial.result->steps) training.probed->named_steps = steps;
  }
  if (training.phases) training.phases->is_shortened = commands_->shortens_rehearsals();
  if (!is_own || trial.is_rehearsal()) return;
  search::ScriptOptions& script = training.script.emplace();
  Words flags = commands_->added_flags();
  std::ranges::copy(lessons_.script.lacking_flags, std::back_inserter(flags));
  script.lacking_flags = options.empty()
                             ? lessons_.script.lacking_flags
                             : undeclared(std::move(flags), options, flags_.origin.command);
  const search::Probed probed = training.probed.value_or(search::Probed{});
  const std::size_t cards =
      plan_.problem.hardware.is_cpu ? 0 : allocation_.whole().devices.visible.size();
  if (spec_.search.finds_knobs)
    script.origins =
        with_origins_by_value(verdict.origins, flags_.origin.command, options, probed, cards);
  for (const search::DeclaredOption& option : options) {
    if (spec_.search.finds_knobs ? may_be_knob(name_of(option), script.origins)
                                 : names_length(option.name))
      script.options.push_back(option);
  }
  if (script.lacking_flags == lessons_.script.lacking_flags)
    learn({lessons_.probe_is_blind, lessons_.baseline_recomputes, script, probed});
}

std::string Sweep::why_overturned_by(const storage::Trial& trial) const {
  const search::Result& result = *trial.result;
  const std::optional<search::ScriptOptions>& script = result.training.script;
  Words reasons;
  if (script && script->lacking_flags != lessons_.script.lacking_flags) {
    reasons.push_back(script->lacking_flags.empty()
                          ? "The script's options have changed."
                          : fmt::format("The script has no {}, so trials go without.",
                                        launcher::join(script->lacking_flags, ", ")));
  } else if (result.outcome == search::Outcome::kNoMetric && spec_.metric.is_the_probes()) {
    reasons.emplace_back("The probe cannot see this job, so its logs will be read instead.");
  }
  const std::optional<search::Config>& baseline = plan_.problem.baseline;
  if (baseline && baseline->has(search::Dim::kRecompute) && is_mislabelled(trial) &&
      !lessons_.baseline_recomputes)
    reasons.emplace_back("The probe saw your command recompute, which its settings did not show.");
  return launcher::join(reasons, " ");
}

// Scores from logs stay with logs, also those of an earlier release.
void Sweep::learn_from_record(storage::Writer& store, std::vector<storage::Trial>& trials) {
  const std::vector<storage::Run> runs = store.runs();
  const auto has_score = [](const storage::Trial& each) {
    return each.result && each.result->score;
  };
  const auto is_unseen = [](const storage::Trial& each) {
    return each.result && each.result->outcome == search::Outcome::kNoMetric;
  };
  Lessons lessons = lessons_;
  if (spec_.metric.is_the_probes() && !runs.empty()) {
    lessons.probe_is_blind = std::ranges::any_of(trials, has_score)
                                 ? runs.back().metric_name != kProbeMetric
                                 : std::ranges::any_of(trials, is_unseen);
  }
  const auto own = std::ranges::find_if(trials, [&](const storage::Trial& each) {
    return has_score(each) && first_purpose(each, trials) == search::Purpose::kBaseline;
  });
  const std::optional<search::Config>& assumed = spec_.baseline;
  lessons.baseline_recomputes |= own != trials.end() && own->result->training.probed &&
                                 own->result->training.probed->recomputes == true && assumed &&
                                 assumed->has(search::Dim::kRecompute) &&
                                 (*assumed)[search::Dim::kRecompute] == 0;
  for (const storage::Trial& each : trials) {
    if (!each.result || !each.result->training.script) continue;
    lessons.script = *each.result->training.script;
    lessons.probed = each.result->training.probed.value_or(search::Probed{});
  }
  learn(lessons);
  if (lessons.baseline_recomputes && own != trials.end() && is_mislabelled(*own)) {
    own->config = *plan_.problem.baseline;
    store.relabel(*own);
  }
}

}  // namespace partune::tuner

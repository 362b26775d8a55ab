#include "tuner/report/json_report.h"

#include <algorithm>

#include "storage/json_columns.h"
#include "tuner/plan/extrapolation.h"
#include "tuner/report/breakdown.h"
#include "tuner/report/caveats.h"
#include "tuner/report/differences.h"
#include "tuner/report/gain.h"
#include "tuner/report/not_run.h"
#include "tuner/report/progress.h"
#include "tuner/report/sections.h"
#include "tuner/report/throughput.h"
#include "tuner/report/training.h"
#include "tuner/text/display.h"
#include "tuner/text/mask.h"

namespace partune::tuner {
namespace {

using storage::Trial;

// Much faster than a braced list, which copies every member twice.
Json trial_json(const Report& report, const Trial& trial, bool with_loss, bool with_training) {
  const search::Result& result = Report::result_of(trial);
  Json json = Json::object();
  auto& members = json.get_ref<Json::object_t&>();
  members.reserve(44);
  members.emplace_back("id", trial.id);
  members.emplace_back("place", or_null(report.place(trial.id)));
  const search::Standing* standing = report.standing(trial.id);
  members.emplace_back("remarks", standing ? remarks_on(*standing) : std::vector<std::string>{});
  members.emplace_back("config", to_json(trial.config));
  members.emplace_back("purpose", to_string(trial.purpose));
  members.emplace_back("retry_of", or_null(trial.retry_of));
  members.emplace_back("outcome", report.outcome_name(trial));
  members.emplace_back("cause", report.is_running(trial) ? Json() : or_null(result.cause.name()));
  each_figure(result, [&](const char* name, const auto& figure) {
    if constexpr (requires { figure.has_value(); }) {
      members.emplace_back(name, or_null(figure));
    } else {
      members.emplace_back(name, figure);
    }
  });
  members.emplace_back("pooled_score", standing ? Json(standing->score) : Json());
  members.emplace_back("memory_kind", or_null(trial.evidence.memory_kind));
  members.emplace_back("device_load", or_null(trial.evidence.device_load));
  members.emplace_back("throttling", or_null(trial.evidence.throttling));
  members.emplace_back("predicted_score", or_null(trial.prediction.score));
  members.emplace_back("predicted_memory_mib", or_null(trial.prediction.memory_mib));
  members.emplace_back("rank", or_null(trial.evidence.rank));
  members.emplace_back("evidence", or_null(trial.evidence.line));
  members.emplace_back("flags", names_of(trial.evidence.flags));
  members.emplace_back("counts", trial.counts());
  members.emplace_back("global_batch_size", trial.global_batch_size);
  members.emplace_back("started_unix_s", trial.started_unix_s);
  members.emplace_back("duration_s", report.duration_s(trial));
  members.emplace_back("imported_from", or_null(trial.origin.file));
  members.emplace_back("log_dir", or_null(report.log_dir(trial).string()));
  if (!result.figures.empty()) {
    Json& figures = members.emplace_back("figures", Json::object()).second;
    for (const auto& [name, range] : result.figures)
      figures[name] = {{"low", range.low}, {"high", range.high}};
  }
  if (with_training || result.training.probed) {
    Json training = storage::to_json(result.training);
    if (training.contains("probe")) members.emplace_back("probe", std::move(training["probe"]));
    training.erase("probe");
    members.emplace_back("training", std::move(training));
  }
  if (report.ranking.needs_step_costs) {
    Json& costs = members.emplace_back("step_costs", Json::array()).second;
    for (const auto& [step, value] : result.step_costs) costs.push_back({step, value});
  }
  if (!with_loss) return json;
  Json& loss = members.emplace_back("loss", Json::array()).second;
  for (const auto& [step, value] : result.loss) loss.push_back({step, value});
  return json;
}

Json margin_json(const std::optional<search::Margin>& margin) {
  if (!margin) return nullptr;
  return {{"lead", margin->lead},
          {"low", or_null(margin->low)},
          {"high", or_null(margin->high)},
          {"tie", margin->tie}};
}

Json runner_up_json(const Report& report) {
  const search::Standing* second = report.runner_up();
  if (second == nullptr) return nullptr;
  return {{"id", second->typical_trial_id},
          {"config", to_json(second->config)},
          {"score", second->score}};
}

Json breakdowns_json(const Report& report) {
  Json all = Json::object();
  for (const auto& [role, config, step, formula_s, memory] : estimate_breakdowns(report)) {
    all[role] = {{"config", to_json(config)},
                 {"step_s",
                  {{"compute", step.compute_s},
                   {"communication", step.communication_s},
                   {"bubble", step.bubble_s},
                   {"optimizer", step.optimizer_s}}},
                 {"memory_mib", nullptr}};
    if (!memory) continue;
    all[role]["memory_mib"] = {
        {"weights", memory->weights_mib},     {"gradients", memory->gradients_mib},
        {"optimizer", memory->optimizer_mib}, {"activations", memory->activations_mib},
        {"logits", memory->logits_mib},       {"other", memory->overhead_mib}};
  }
  return all.empty() ? Json() : all;
}

Json rules_json(const Report& report) {
  Json all = Json::object();
  for (const RuleGroup& group : rule_groups(report))
    all[group.rule] = {{"count", group.count}, {"reason", group.reason}};
  return all;
}

Json changes_json(const Report& report, bool only_restated) {
  Json changes = Json::array();
  for (const auto& [name, before, after] : winners_changes(report, only_restated))
    changes.push_back({{"name", name}, {"before", before}, {"after", after}});
  return changes;
}

Json offers_json(const Report& report) {
  Json all = Json::array();
  for (const Offer& offer : offers(report)) {
    all.push_back({{"id", offer.standing->typical_trial_id},
                   {"config", to_json(offer.standing->config)},
                   {"gain", margin_json(offer.gain)},
                   {"changes", offer.changes},
                   {"user_command", or_null(offer.user_command)}});
  }
  return all;
}

// Of each figure that a requirement names.
Json figures_json(const Report& report, const search::Standing& standing) {
  Json all = Json::array();
  for (const search::Requirement& each : report.run.goal.requirements)
    all.push_back({{"require", each.text()}, {"value", or_null(report.figure(standing, each))}});
  return all;
}

Json closest_json(const Report& report) {
  const search::Standing* closest = report.closest();
  if (closest == nullptr) return nullptr;
  return {{"id", closest->typical_trial_id},
          {"config", to_json(closest->config)},
          {"score", closest->score},
          {"limits", figures_json(report, *closest)}};
}

Json effects_json(const Report& report) {
  Json effects = Json::object();
  for (const Effect& effect : report.effects) {
    Json& levels = effects[effect.dimension];
    for (const Level& level : effect.levels) {
      levels.push_back({{"value", to_json(level.value)},
                        {"succeeded", level.succeeded},
                        {"out_of_memory", level.out_of_memory},
                        {"failed_otherwise", level.failed_otherwise},
                        {"best_score", or_null(level.best_score)},
                        {"best_can_win", level.best_can_win},
                        {"best_change", or_null(level.best_change)},
                        {"paired_change", or_null(level.paired_change)},
                        {"pairs", level.pairs}});
    }
  }
  return effects;
}

Json sweep_json(const Report& report) {
  const storage::Run& run = report.run;
  const std::optional<DpEstimation> target = target_of(report);
  Json requirements = Json::array();
  for (const search::Requirement& each : run.goal.requirements) requirements.push_back(each.text());
  return {
      {"name", run.name},
      {"title", report.title()},
      {"metric", run.metric_name},
      {"direction", run.goal.direction == search::Direction::kMaximize ? "maximize" : "minimize"},
      {"memory_limit_mib", or_null(run.goal.memory_limit_mib)},
      {"require", std::move(requirements)},
      {"allow", run.goal.allowed},
      {"check_loss", run.goal.checks_loss},
      {"algorithm", run.algorithm},
      {"candidates", run.candidate_count},
      {"trials", report.trials.size()},
      {"search_s", report.search_s},
      {"gpu_hours", report.gpu_hours},
      {"steps_to_pay_back", or_null(steps_to_pay_back(report))},
      {"model", Json::parse(storage::to_column(run.model))},
      {"hardware", Json::parse(storage::to_column(run.hardware))},
      {"defining", run.defining},
      {"target_gpus", target ? Json(target->estimated_num_gpus) : Json()},
      {"last_run_unix_s", run.started_unix_s},
      {"file_settings", file_settings_of(report)},
      {"code", run.code},
      {"device_memory_mib", or_null(run.goal.device_memory_mib)},
      {"planned_steps", or_null(run.goal.planned_steps)},
      {"planned_seconds", or_null(run.goal.planned_seconds)},
      {"step_unit", or_null(run.settings.measuring.step_unit)},
      {"versions", run.versions},
      {"environment", run.environment},
      {"spec_json", run.spec_json}};
}

}  // namespace

Json baseline_json(const Report& report) {
  const Trial* trial = report.baseline();
  if (trial == nullptr) return nullptr;
  const auto& place = report.ranking.baseline_place;
  return {{"id", trial->id},
          {"config", to_json(trial->config)},
          {"outcome", report.outcome_name(*trial)},
          {"score", place ? Json(report.ranking.standings[*place].score) : Json()}};
}

Json best_json(const Report& report) {
  const search::Standing* winner = report.winner();
  if (winner == nullptr) return nullptr;
  const Throughput figures = winners_throughput(report);
  const search::ClusterNoise& noise = *report.ranking.noise;
  const std::optional<Saving> saving = time_saved(report);
  std::vector<std::string> command = report.best_command();
  std::ranges::transform(command, command.begin(), with_names);
  return {{"gain", margin_json(report.ranking.gain)},
          {"time_saved_s", saving ? Json(saving->seconds) : Json()},
          {"changes", changes_json(report, /*only_restated=*/false)},
          {"spelt_out", changes_json(report, /*only_restated=*/true)},
          {"user_command", or_null(report.user_command())},
          {"id", winner->typical_trial_id},
          {"config", to_json(winner->config)},
          {"metric", report.run.metric_name},
          {"score", winner->score},
          {"score_error", or_null(winner->score_error)},
          {"peak_memory_mib", or_null(winner->peak_memory_mib)},
          {"memory_headroom_mib", or_null(figures.memory_headroom_mib)},
          {"memory_growing", winner->memory_growing},
          {"flags", names_of(report.trial(winner->typical_trial_id).evidence.flags)},
          {"tokens_per_s", or_null(figures.tokens_per_s)},
          {"mfu", or_null(figures.mfu)},
          {"limits", figures_json(report, *winner)},
          {"margin", margin_json(report.ranking.margin)},
          {"runner_up", runner_up_json(report)},
          {"faster_losers", faster_losers(report)},
          {"reproduce_command", or_null(report.reproduce_command())},
          {"noise",
           {{"is_assumed", noise.is_assumed()},
            {"between_runs", noise.run_noise()},
            {"largest_correction", noise.drift()}}},
          {"warnings", caveats(report)},
          {"diagnosis", or_null(describe_diagnosis(report))},
          {"offers", offers_json(report)},
          {"rehearsed", rehearsed_phases(report)},
          {"not_rehearsed", unrehearsed_phases(report)},
          {"unmeasured", unmeasured_rivals(report)},
          {"command", command}};
}

std::string render_json(const Report& report) {
  Json json{
      {"format", kJsonFormat},
      {"summary", or_null(describe_gain(report))},
      {"state", or_null(report.state)},
      {"written", report.state == kStillRunning ? Json(format_time(report.read_unix_s)) : Json()},
      {"stopped_early", or_null(describe_early_stop(report))},
      {"ending", or_null(report.run.ending)},
      {"ending_reason", or_null(report.run.ending_reason)},
      {"notes", report.run.notes},
      {"best", best_json(report)},
      {"closest", closest_json(report)},
      {"baseline", baseline_json(report)},
      {"sweep", sweep_json(report)},
      {"effects", effects_json(report)},
      {"estimated_split", breakdowns_json(report)},
      {"rules", rules_json(report)},
      {"ruled_out", report.static_rule_counts},
      {"untried", count_untried(report)},
      {"trials", Json::array()},
      {"rehearsals", Json::array()},
      {"pruned", Json::array()}};
  std::vector<std::int64_t> ids = report.listed;
  if (!report.is_reordered) std::ranges::sort(ids);
  Json& trials = json["trials"];
  const bool with_loss = !loss_curves_to_show(report).empty();
  const bool with_training = report.baseline() != nullptr;  // `compare` ranks the trials anew
  for (const Trial& each : report.rehearsals)
    json["rehearsals"].push_back(trial_json(report, each, with_loss, with_training));
  const std::optional<DpEstimation> target = target_of(report);
  std::optional<Extrapolation> estimates;
  if (target) estimates.emplace(*target, report.run, report.trials);
  for (const std::int64_t id : ids) {
    trials.push_back(trial_json(report, report.trial(id), with_loss, with_training));
    if (!estimates) continue;
    for (const auto& [name, value] : estimates->cells(report.trial(id)))
      trials.back()["estimates"][name] = to_json(value);
  }
  Json& pruned = json["pruned"];
  for (const search::RuledOut& each : report.pruned) {
    pruned.push_back(
        {{"config", to_json(each.config)}, {"rule", each.rule}, {"reason", each.reason}});
  }
  return dump_json(json);
}

std::string render_best_json(const Report& report) { return dump_json(best_json(report)); }

}  // namespace partune::tuner

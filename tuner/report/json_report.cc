#include <nlohmann/json.hpp>

#include "tuner/config_json.h"
#include "tuner/report/report.h"

namespace partune::tuner {
namespace {

constexpr int kFormat = 1;

template <typename Held>
Json or_null(const std::optional<Held>& value) {
  return value ? Json(*value) : Json();
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json trial_json(const Report& report, const storage::Trial& trial) {
  const search::Result result = trial.result.value_or(
      search::Result{.outcome = search::Outcome::kInterrupted, .cause = "unfinished"});
  return {{"id", trial.id},
          {"config", to_json(trial.config)},
          {"purpose", to_string(trial.purpose)},
          {"outcome", to_string(result.outcome)},
          {"cause", or_null(result.cause)},
          {"score", or_null(result.score)},
          {"score_error", or_null(result.score_error)},
          {"peak_memory_mib", or_null(result.peak_memory_mib)},
          {"memory_kind", or_null(trial.evidence.memory_kind)},
          {"rank", or_null(trial.evidence.rank)},
          {"evidence", or_null(trial.evidence.line)},
          {"flags", trial.evidence.flags},
          {"counts", trial.counts()},
          {"duration_s", result.duration_s},
          {"log_dir", report.log_dir(trial)}};
}

Json margin_json(const std::optional<search::Margin>& margin) {
  if (!margin) return nullptr;
  return {{"lead", margin->lead},
          {"low", or_null(margin->low)},
          {"high", or_null(margin->high)},
          {"tie", margin->tie}};
}

Json best_json(const Report& report) {
  const search::Standing* winner = report.winner();
  if (winner == nullptr) return nullptr;
  return {{"id", winner->typical_trial_id},
          {"config", to_json(winner->config)},
          {"metric", report.run.metric_name},
          {"score", winner->score},
          {"score_error", or_null(winner->score_error)},
          {"peak_memory_mib", or_null(winner->peak_memory_mib)},
          {"memory_growing", winner->memory_growing},
          {"margin", margin_json(report.ranking.margin)},
          {"command", report.best_command()}};
}

}  // namespace

std::string render_json(const Report& report) {
  Json trials = Json::array();
  for (const storage::Trial& trial : report.trials) trials.push_back(trial_json(report, trial));
  Json pruned = Json::array();
  for (const search::RuledOut& each : report.pruned) {
    pruned.push_back({{"config", to_json(each.config)}, {"rule", each.rule}, {"reason", each.reason}});
  }
  return dump_json({{"format", kFormat},
                    {"ending", or_null(report.run.ending)},
                    {"ending_reason", or_null(report.run.ending_reason)},
                    {"notes", report.run.notes},
                    {"best", best_json(report)},
                    {"trials", std::move(trials)},
                    {"pruned", std::move(pruned)},
                    {"ruled_out", report.static_rule_counts}});
}

std::string render_best_json(const Report& report) { return dump_json(best_json(report)); }

}  // namespace partune::tuner

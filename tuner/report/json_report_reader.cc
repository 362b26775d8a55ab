// A JSON report, read back for `compare` and `check`.
#include <fmt/core.h>

#include <algorithm>

#include "storage/json_columns.h"
#include "tuner/report/json_report.h"
#include "tuner/report/progress.h"
#include "tuner/text/encoding.h"
#include "tuner/text/errors.h"

namespace partune::tuner {
namespace {

using storage::Trial;

constexpr std::size_t kMostReportMib = 256;
constexpr int kMostReportDepth = 100;

template <typename Held>
void take(const Json& object, const char* key, Held& field) {
  if (object.contains(key) && !object[key].is_null()) object[key].get_to(field);
}

template <typename Held>
void take(const Json& object, const char* key, std::optional<Held>& field) {
  if (object.contains(key) && !object[key].is_null()) field = object[key].get<Held>();
}

template <typename Named>
Named parse_name(const std::string& name, std::optional<Named> (*parse)(std::string_view)) {
  if (const std::optional<Named> parsed = parse(name)) return *parsed;
  throw std::invalid_argument(fmt::format("no trial has the outcome or purpose \"{}\"", name));
}

Trial trial_from(const Json& json) {
  Trial trial{.id = json.at("id")};
  storage::from_column(json.at("config").dump(), trial.config);
  trial.purpose = parse_name(json.value("purpose", "search"), search::parse_purpose);
  trial.set_aside = !json.value("counts", true) && !trial.is_rehearsal();
  take(json, "retry_of", trial.retry_of);
  take(json, "global_batch_size", trial.global_batch_size);
  take(json, "evidence", trial.evidence.line);
  take(json, "device_load", trial.evidence.device_load);
  take(json, "throttling", trial.evidence.throttling);
  take(json, "started_unix_s", trial.started_unix_s);
  if (json.at("outcome").get<std::string>() == kStillRunning) return trial;
  search::Result& result = trial.result.emplace();
  result.outcome = parse_name(json.at("outcome"), search::parse_outcome);
  std::string cause;
  take(json, "cause", cause);
  result.cause = search::Cause::from_record(cause);
  each_figure(result, [&](const char* name, auto& figure) { take(json, name, figure); });
  take(json, "duration_s", result.duration_s);
  Json training = json.value("training", Json::object());
  if (json.contains("probe")) training["probe"] = json["probe"];
  storage::from_column(training.dump(), result.training);
  const Json figures = json.value("figures", Json::object());
  for (const auto& [name, range] : figures.items())
    result.figures[name] = {range.at("low"), range.at("high")};
  for (const Json& point : json.value("step_costs", Json::array()))
    result.step_costs.push_back({point.at(0), point.at(1)});
  for (const Json& point : json.value("loss", Json::array()))
    result.loss.push_back({point.at(0), point.at(1)});
  return trial;
}

storage::Run run_from(const Json& sweep) {
  storage::Run run{.name = sweep.at("name"), .metric_name = sweep.at("metric")};
  if (sweep.at("direction") == "minimize") run.goal.direction = search::Direction::kMinimize;
  take(sweep, "memory_limit_mib", run.goal.memory_limit_mib);
  take(sweep, "device_memory_mib", run.goal.device_memory_mib);
  take(sweep, "planned_steps", run.goal.planned_steps);
  take(sweep, "planned_seconds", run.goal.planned_seconds);
  take(sweep, "step_unit", run.settings.measuring.step_unit);
  for (const Json& text : sweep.value("require", Json::array()))
    run.goal.requirements.push_back(search::Requirement::parse(text.get<std::string>()).value());
  take(sweep, "allow", run.goal.allowed);
  take(sweep, "check_loss", run.goal.checks_loss);
  take(sweep, "algorithm", run.algorithm);
  take(sweep, "candidates", run.candidate_count);
  take(sweep, "defining", run.defining);
  take(sweep, "last_run_unix_s", run.started_unix_s);
  take(sweep, "code", run.code);
  take(sweep, "versions", run.versions);
  take(sweep, "environment", run.environment);
  take(sweep, "spec_json", run.spec_json);
  storage::from_column(sweep.at("model").dump(), run.model);
  storage::from_column(sweep.at("hardware").dump(), run.hardware);
  return run;
}

Report report_from(const Json& json, const std::filesystem::path& path) {
  if (json.at("format").get<int>() > kJsonFormat) {
    throw InputError(path.string() + " was written by a newer partune; upgrade partune to read it");
  }
  Report report{path, run_from(json.at("sweep"))};
  take(json, "ending", report.run.ending);
  take(json, "ending_reason", report.run.ending_reason);
  report.state = report.run.ending.empty() ? kKilled : std::string_view(report.run.ending);
  take(json, "state", report.state);
  take(json, "notes", report.run.notes);
  take(json.at("sweep"), "file_settings", report.file_settings);
  for (const Json& each : json.value("pruned", Json::array()))
    ++report.pruned_counts[each.at("rule")];
  take(json.at("sweep"), "search_s", report.search_s);
  for (const Json& trial : json.at("trials")) report.trials.push_back(trial_from(trial));
  if (json.at("sweep").at("trials") != report.trials.size()) {
    throw InputError(path.string() +
                     " lists only some of its sweep's trials; write it again "
                     "without --where and --top");
  }
  for (const Json& each : json.value("rehearsals", Json::array()))
    report.trials.push_back(trial_from(each));
  std::ranges::sort(report.trials, {}, &Trial::id);
  if (std::ranges::adjacent_find(report.trials, {}, &Trial::id) != report.trials.end()) {
    throw std::invalid_argument("two trials have one id");
  }
  return report;
}

}  // namespace

Report read_json_report(const std::filesystem::path& path) {
  const std::string text = read_text_file(path, kMostReportMib);
  try {
    Report report = report_from(parse_shallow(text, kMostReportDepth), path);
    analyse(report);
    return report;
  } catch (const InputError&) {
    throw;
  } catch (const std::exception& error) {
    throw InputError(
        fmt::format("{} is not a report that `partune report --format json` wrote ({})",
                    path.string(), error.what()));
  }
}

}  // namespace partune::tuner

#include "tuner/report/html_data.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "launcher/text.h"
#include "storage/records.h"
#include "tuner/record/code_version.h"
#include "tuner/record/score_scale.h"
#include "tuner/report/caveats.h"
#include "tuner/report/gain.h"
#include "tuner/report/json_report.h"
#include "tuner/report/not_run.h"
#include "tuner/report/price.h"
#include "tuner/report/progress.h"
#include "tuner/report/sections.h"
#include "tuner/report/throughput.h"
#include "tuner/report/training.h"
#include "tuner/report/wording.h"
#include "tuner/text/display.h"

namespace partune::tuner {
namespace {

using storage::Trial;

// Curves are thinned so that the page stays small enough to send.
constexpr std::size_t kCurvePointsInAll = 200'000;
constexpr std::size_t kLeastCurvePoints = 20;
constexpr std::size_t kMostCurvePoints = 400;
constexpr std::size_t kMostLevels = 12;
constexpr std::int64_t kMostStaticByRule = 200;

Json tile(std::string_view label, const std::string& value, const std::string& note) {
  return {{"label", label}, {"value", value}, {"note", note}};
}

Json margin_tile(const search::Margin& margin) {
  std::string note = margin.tie ? format_change(margin.lead) : "";
  if (margin.low && margin.high) {
    note += fmt::format("{}95% interval {} to {}", note.empty() ? "" : ", ",
                        format_change(*margin.low), format_change(*margin.high));
  }
  return tile("Over the runner-up", margin.tie ? "A tie" : format_change(margin.lead), note);
}

Json offers_for_page(const Report& report) {
  Json all = Json::array();
  for (const Offer& offer : offers(report)) {
    all.push_back({{"number", all.size()},
                   {"offer", describe(offer)},
                   {"offer_command", offer.user_command}});
  }
  return all;
}

// So that a search can name a dimension as a tuner file does: its label, and its value where a
// summary leaves it out.
Json dimension_spellings(const Report& report) {
  Json all = Json::object();
  if (!report.trials.empty() && !report.trials.front().config.has_layout()) return all;
  for (const search::Dimension& row : search::dimensions()) {
    all[std::string(row.key)] = {row.label, search::to_text(search::decode(row.dim, row.neutral))};
  }
  return all;
}

Json tiles(const Report& report) {
  Json all = Json::array();
  if (const search::Standing* winner = report.winner()) {
    all.push_back(tile(report.run.metric_name, format_number(winner->score),
                       fmt::format("± {} over {}", format_error(winner->score_error.value_or(0)),
                                   count_of(winner->trial_ids.size(), "trial"))));
    for (const search::Requirement& each : report.run.goal.requirements) {
      all.push_back(tile(each.figure(), format_number(report.figure(*winner, each).value_or(NAN)),
                         "the limit is " + each.text()));
    }
    if (report.ranking.margin) all.push_back(margin_tile(*report.ranking.margin));
    const Throughput figures = winners_throughput(report);
    if (winner->peak_memory_mib) {
      all.push_back(tile("Peak memory", format_memory(*winner->peak_memory_mib),
                         figures.memory_headroom_mib
                             ? describe_headroom(*figures.memory_headroom_mib, report.run.hardware)
                             : ""));
    }
    if (figures.mfu) {
      all.push_back(tile("MFU", fmt::format("{:.1f}%", 100 * *figures.mfu),
                         format_number(*figures.tokens_per_s) + " tokens/s"));
    } else if (figures.tokens_per_s &&
               format_number(*figures.tokens_per_s) != format_number(winner->score)) {
      all.push_back(tile("Tokens/s", format_number(*figures.tokens_per_s), ""));
    }
  }
  all.push_back(tile("Searching " + count_of(report.run.candidate_count, "candidate"),
                     count_of(report.trials.size(), "trial"),
                     format_gpu_hours(report.gpu_hours, report.run.hardware)));
  return all;
}

Json effects(const Report& report) {
  Json all = Json::array();
  for (const Effect& effect : report.effects) {
    Json levels = Json::array();
    for (const Level& level : effect.levels) {
      if (levels.size() >= kMostLevels && !level.is_winners) continue;
      const char* failure = level.failed_otherwise > 0 ? "failed" : "out of memory";
      levels.push_back(
          {{"value", search::to_text(level.value)},
           {"is_winners", level.is_winners},
           {"width", std::lround(100 * std::clamp(1 + level.best_change.value_or(-1), 0.0, 1.0))},
           {"change", level.is_winners    ? "★ winner"
                      : level.best_change ? describe_best_change(level)
                                          : failure},
           {"paired", describe_paired_change(level)}});
    }
    const std::size_t hidden = effect.levels.size() - levels.size();
    all.push_back({{"dimension", effect.dimension},
                   {"levels", std::move(levels)},
                   {"more", hidden > 0 ? count_of(hidden, "more value") : ""}});
  }
  return all;
}

// A configuration's place in the map: a label for each facet. The facets are the parallel layout,
// recompute, the micro batch, and then each further dimension.
class Facets {
 public:
  explicit Facets(const Report& report) : report_(report) {}

  Json position(const search::Config& config) {
    using Kind = search::Config::Word::Kind;
    Json labels = config.has_layout() ? Json{"", "no recompute"} : Json::array();
    std::string layout;
    for (const auto& [kind, subject, text] : config.summary_words()) {
      if (kind == Kind::kLayout) {
        if (report_.unvaried_words.contains(text)) continue;
        labels[0] = layout.append(layout.empty() ? "" : " ").append(text);
        continue;
      }
      const std::string facet = kind == Kind::kExtra ? subject + " "
                                : subject == "mbs"   ? "micro batch"
                                                     : subject;
      const std::size_t at = std::ranges::find(names_, facet) - names_.begin();
      if (at == names_.size()) names_.push_back(facet);
      labels[at] = printable(text);
    }
    return labels;
  }

  Json names() const {
    Json all = Json::array();
    for (const std::string& name : names_) all.push_back(printable(name));
    return all;
  }

 private:
  const Report& report_;
  // A custom dimension's name ends in a space, so that it can be any word.
  std::vector<std::string> names_{"layout", "recompute", "micro batch"};
};

// Steps, values and steadiness in turn. The first steps are all kept, since they differ most.
Json curve(const std::vector<search::Sample>& samples, std::size_t most_points) {
  const std::size_t stride = (samples.size() + most_points - 1) / most_points;
  Json points = Json::array();
  for (std::size_t at = 0; at < samples.size(); at += at < 4 ? 1 : stride) {
    const search::Sample& sample = samples[at];
    points.push_back(sample.step.value_or(at + 1));
    points.push_back(sample.value);
    points.push_back(sample.steady ? 1 : 0);
  }
  return points;
}

// When each trial ended, on a clock that runs only while some trial does.
std::unordered_map<std::int64_t, double> end_times_s(const std::vector<Trial>& trials) {
  std::unordered_map<std::int64_t, double> ends_s;
  double clock_s = 0;
  double last_end_unix_s = 0;
  for (const Trial& trial : trials) {
    const double start_unix_s = trial.is_imported() ? last_end_unix_s : trial.started_unix_s;
    const double end_unix_s = start_unix_s + Report::result_of(trial).duration_s;
    ends_s[trial.id] = clock_s + end_unix_s - std::max(start_unix_s, last_end_unix_s);
    clock_s = std::max(clock_s, ends_s[trial.id]);
    last_end_unix_s = std::max(last_end_unix_s, end_unix_s);
  }
  return ends_s;
}

Json loss_curves(const Report& report) {
  Json all = Json::array();
  for (const search::Standing* each : loss_curves_to_show(report)) {
    Json points = Json::array();
    const search::Result result =
        ScoreScale(report.run, report.trials).comparable(longest_trial(report, *each));
    for (const auto& [step, loss] : result.loss) points.push_back({{"x", step}, {"y", loss}});
    all.push_back({{"config", printable(report.label(each->config))},
                   {"isSound", each->loss_fault == search::LossFault::kNone},
                   {"points", std::move(points)}});
  }
  return all;
}

Json trials(const Report& report, Facets& facets) {
  const auto ends_s = end_times_s(report.trials);
  const ScoreScale scale(report.run, report.trials);
  const std::size_t most_points = std::clamp(kCurvePointsInAll / (report.listed.size() + 1),
                                             kLeastCurvePoints, kMostCurvePoints);
  Json all = Json::array();
  for (const std::int64_t id : report.listed) {
    const Trial& trial = report.trial(id);
    const search::Result& result = Report::result_of(trial);
    const search::Standing* standing = report.standing(id);
    const auto samples = report.samples.find(id);
    Json& json = all.emplace_back(Json::object());
    auto& members = json.get_ref<Json::object_t&>();
    members.reserve(25);
    members.emplace_back("id", id);
    members.emplace_back("place", or_null(report.place(id)));
    members.emplace_back("config", printable(report.label(trial.config)));
    if (!report.unvaried_words.empty())
      members.emplace_back("settings", printable(trial.config.summary()));
    members.emplace_back("position", facets.position(trial.config));
    members.emplace_back("outcome", trial.result || report.is_running(trial)
                                        ? report.outcome_name(trial)
                                        : "unfinished");
    members.emplace_back("purpose", to_string(trial.purpose));
    members.emplace_back("counts", trial.counts());
    members.emplace_back("safe", standing && standing->is_safe());
    members.emplace_back("remarks", standing ? launcher::join(remarks_on(*standing), ", ") : "");
    members.emplace_back("notes", launcher::join(describe_flags(trial), ", "));
    members.emplace_back("score",
                         result.score ? Json(*result.score * scale.factor(trial)) : Json());
    members.emplace_back("measured", or_null(result.score));
    members.emplace_back("pooled", standing ? Json(standing->score) : Json());
    members.emplace_back("memory", or_null(result.peak_memory_mib));
    members.emplace_back("duration", trial.result || report.is_running(trial)
                                         ? Json(std::round(report.duration_s(trial) * 10) / 10)
                                         : Json());
    members.emplace_back("end", std::round(ends_s.at(id) * 100) / 100);
    members.emplace_back("predictedScore", or_null(trial.prediction.score));
    members.emplace_back("predictedMemory", or_null(trial.prediction.memory_mib));
    members.emplace_back("logs", printable(trial.log_dir));
    members.emplace_back("reason", printable(trial.reason));
    members.emplace_back("detail", printable(describe_result(trial)));
    members.emplace_back("curve", samples == report.samples.end()
                                      ? Json::array()
                                      : curve(samples->second, most_points));
  }
  return all;
}

}  // namespace

Json page_summary(const Report& report) {
  const storage::Run& run = report.run;
  const search::Standing* winner = report.winner();
  std::vector<std::string> notes = caveats(report);
  for (std::string& note : notes) note.insert(0, "Warning: ");
  if (report.closest()) notes.push_back("The closest is " + describe_closest(report) + ".");
  for (const std::string& line : faster_losers(report)) notes.push_back(line);
  for (const std::string& line : unmeasured_rivals(report)) notes.push_back("No score: " + line);
  for (const auto& [topic, note] : run.notes) {
    if (topic != kCodeNote || winner == nullptr)
      notes.push_back(note);  // or it is among the caveats
  }
  if (std::string hidden = describe_selection(report); !hidden.empty())
    notes.push_back(std::move(hidden));
  const Section unfinished = unfinished_section(report);
  const search::Standing* second = report.runner_up();
  const std::string model = describe_model(run.model);
  Json changes = Json::array();
  for (const SettingChange& change : winners_changes(report)) changes.push_back(describe(change));
  return {{"gain", describe_gain(report)},
          {"changes", std::move(changes)},
          {"scores", describe_scores(report)},
          {"offers", offers_for_page(report)},
          {"rehearsed", launcher::join(rehearsed_phases(report), ", ")},
          {"not_rehearsed", describe_unrehearsed(report)},
          {"why", winner ? describe_diagnosis(report) : ""},
          {"payback", describe_payback(report)},
          {"step", winner ? describe_probe(report) : ""},
          {"untried", describe_untried(report)},
          {"user_command", report.user_command()},
          {"state", unfinished.title},
          {"state_text", unfinished.remark},
          {"headline", headline_of(report)},
          {"ending", report.has_finished() ? run.ending_reason : ""},
          {"target", describe_target(report)},
          {"runner_up",
           second ? fmt::format("{} (trial {}), with {} {}", report.label(second->config),
                                second->typical_trial_id,
                                format_score(second->score, second->score_error), run.metric_name)
                  : ""},
          {"has_not_run", !report.pruned.empty()},
          {"subtitle", describe_hardware(run.hardware) + (model.empty() ? "" : " · " + model)},
          {"winner_id", winner ? Json(winner->typical_trial_id) : Json()},
          {"chips", winner ? Json(report.label_words(winner->config)) : Json::array()},
          {"tiles", tiles(report)},
          {"notes", notes},
          {"noise", report.ranking.margin ? describe_noise(report) : ""},
          {"has_losses", !loss_curves_to_show(report).empty()},
          {"command", shell_join(report.best_command())},
          {"reproduce", report.reproduce_command()},
          {"has_effects", !report.effects.empty() && report.closest() == nullptr},
          {"effects", effects(report)}};
}

Json page_data(const Report& report) {
  const storage::Run& run = report.run;
  Json data{
      {"metric", printable(run.metric_name)},
      {"maximize", run.goal.direction == search::Direction::kMaximize},
      {"bestName", report.has_finished() ? "Winner" : "Leader"},
      {"winnerId", report.winner() ? Json(report.winner()->typical_trial_id) : Json()},
      {"winnerScore", report.winner() ? Json(report.winner()->score) : Json()},
      {"ownId", report.baseline()
                    ? Json(report.own() ? report.own()->typical_trial_id : report.baseline()->id)
                    : Json()},
      {"dimensions", dimension_spellings(report)},
      {"deviceMemory", run.hardware.memory_mib > 0 ? Json(run.hardware.memory_mib) : Json()},
      {"memoryLimit", or_null(run.goal.memory_limit_mib)},
      {"losses", loss_curves(report)},
      {"folder",
       printable(
           std::filesystem::absolute(report.database).lexically_normal().parent_path().string())},
      {"hiddenTrials", report.trials.size() - report.listed.size()},
      {"pruned", Json::array()},
      {"unlisted", 0},
      {"facets", nullptr},
      {"trials", nullptr}};
  Facets facets(report);
  data["trials"] = trials(report, facets);
  Json& pruned = data["pruned"];
  std::map<std::string, std::int64_t> listed_by_rule;
  for (const bool is_static : {false, true}) {
    for (const search::RuledOut& each : report.pruned) {
      if (report.static_rule_counts.contains(each.rule) != is_static) continue;
      const std::int64_t most = is_static ? kMostStaticByRule : kMostListedByRule;
      if (++listed_by_rule[each.rule] > most && !report.lists_not_run) continue;
      // What a static rule removes was never a candidate, and has no place in the map.
      pruned.push_back(
          Json::array({printable(report.label(each.config)), printable(each.rule),
                       printable(each.reason), is_static ? Json() : facets.position(each.config)}));
      if (!report.unvaried_words.empty()) pruned.back().push_back(printable(each.config.summary()));
    }
  }
  std::int64_t stored = report.is_filtered ? std::ssize(report.pruned) : 0;
  for (const auto& [rule, count] : report.pruned_counts) stored += report.is_filtered ? 0 : count;
  data["unlisted"] = stored - std::ssize(pruned);
  data["facets"] = facets.names();
  return data;
}

}  // namespace partune::tuner

#include <fmt/core.h>

#include "tuner/report/comparison.h"
#include "tuner/report/gain.h"
#include "tuner/report/json_report.h"
#include "tuner/report/wording.h"
#include "tuner/text/csv.h"
#include "tuner/text/outline.h"

namespace partune::tuner {
namespace {

using search::Margin;
using search::Value;

std::string memory_cell(std::optional<double> mib) { return mib ? format_memory(*mib) : ""; }

Section winners_section(const Comparison& comparison) {
  Section section{
      .title = "Winners",
      .columns = {{"Sweep"},
                  {"Verdict"},
                  {"Change", true},
                  {comparison.sweeps.front().report.run.hardware.is_cpu ? "Workers" : "GPUs", true},
                  {"Winner"},
                  {"Score", true},
                  {"Metric"},
                  {"Memory", true},
                  {"Scaling", true}}};
  for (std::size_t index = 0; index < comparison.sweeps.size(); ++index) {
    const auto& [name, report] = comparison.sweeps[index];
    const search::Standing* winner = report.winner();
    const Contrast* contrast = index == 0 ? nullptr : &comparison.contrasts[index - 1];
    const Margin* change =
        contrast && contrast->winner_change ? &*contrast->winner_change : nullptr;
    section.rows.push_back(
        {name, contrast ? contrast->verdict : "baseline", change ? format_change(change->lead) : "",
         std::to_string(report.run.hardware.gpu_count()),
         winner ? winner->config.summary() : "none",
         winner ? format_score(winner->score, winner->score_error) : "", report.run.metric_name,
         winner ? memory_cell(winner->peak_memory_mib) : "",
         contrast && contrast->scaling_efficiency
             ? fmt::format("{:.1f}%", 100 * *contrast->scaling_efficiency)
             : ""});
    if (contrast == nullptr) continue;
    if (!contrast->old_winner.empty())
      section.facts.push_back({"Old winner", fmt::format("{}: {}", name, contrast->old_winner)});
    for (const std::string& warning : contrast->warnings)
      section.facts.push_back({"Warning", fmt::format("{}: {}", name, warning)});
    for (const std::string& note : contrast->notes)
      section.facts.push_back({"Note", fmt::format("{}: {}", name, note)});
  }
  return section;
}

Section own_settings_section(const Comparison& comparison) {
  Section section{.title = "Your own settings",
                  .columns = {{"Sweep"},
                              {"Verdict"},
                              {"Change", true},
                              {"Settings"},
                              {"Score", true},
                              {"Memory", true},
                              {"Winner's gain", true}}};
  for (std::size_t index = 0; index < comparison.sweeps.size(); ++index) {
    const auto& [name, report] = comparison.sweeps[index];
    if (report.baseline() == nullptr) continue;
    const search::Standing* own = report.own();
    const Contrast* contrast = index == 0 ? nullptr : &comparison.contrasts[index - 1];
    section.rows.push_back(
        {name, contrast ? contrast->own_verdict : "baseline",
         contrast && contrast->own_change ? format_change(contrast->own_change->lead) : "",
         report.baseline()->config.summary(),
         own ? format_score(own->score, own->score_error) : "none",
         own ? memory_cell(own->peak_memory_mib) : "", format_gain(report)});
  }
  return section;
}

Section flips_section(std::string title, const std::vector<Flip>& flips, const char* ran,
                      const char* failed) {
  Section section{.title = std::move(title),
                  .columns = {{"Configuration"}, {ran, true}, {failed}, {"Deciding line"}}};
  for (const Flip& flip : flips) {
    section.rows.push_back({flip.config.summary(), format_number(flip.score),
                            std::string(to_string(flip.failure)), flip.evidence});
  }
  return section;
}

void add_sections(const std::string& name, const Contrast& contrast, Outline& outline) {
  Section matches{.title = name + ": the same configurations",
                  .columns = {{"Configuration"},
                              {"Baseline", true},
                              {"Here", true},
                              {"Change", true},
                              {"Verdict"},
                              {"Memory before", true},
                              {"Memory here", true}}};
  for (const Match& match : contrast.matches) {
    matches.rows.push_back({match.config.summary(), format_number(match.baseline_score),
                            format_number(match.score), format_change(match.change.lead),
                            contrast.verdict_on(match.change),
                            memory_cell(match.baseline_memory_mib), memory_cell(match.memory_mib)});
  }
  outline.sections.insert(
      outline.sections.end(),
      {matches, flips_section(name + ": newly failing", contrast.newly_fail, "Baseline", "Here"),
       flips_section(name + ": newly fitting", contrast.newly_fit, "Here", "Baseline"),
       differences_section(name + ": what differs", contrast.differences)});
}

Outline outline_of(const Comparison& comparison) {
  Outline outline{"Comparison of " + count_of(comparison.sweeps.size(), "sweep"),
                  {winners_section(comparison), own_settings_section(comparison)}};
  for (std::size_t index = 0; index < comparison.contrasts.size(); ++index) {
    add_sections(comparison.sweeps[index + 1].name, comparison.contrasts[index], outline);
  }
  return outline;
}

Json change_json(const std::optional<Margin>& change) {
  if (!change) return nullptr;
  return {{"fraction", change->lead},
          {"low", or_null(change->low)},
          {"high", or_null(change->high)},
          {"beyond_noise", !change->tie}};
}

Json flips_json(const std::vector<Flip>& flips) {
  Json all = Json::array();
  for (const Flip& flip : flips) {
    all.push_back({{"config", to_json(flip.config)},
                   {"score", flip.score},
                   {"failure", to_string(flip.failure)},
                   {"evidence", or_null(flip.evidence)}});
  }
  return all;
}

Json contrast_json(const std::string& name, const Contrast& contrast) {
  Json matches = Json::array();
  for (const Match& match : contrast.matches) {
    matches.push_back({{"config", to_json(match.config)},
                       {"baseline_score", match.baseline_score},
                       {"score", match.score},
                       {"change", change_json(match.change)},
                       {"baseline_memory_mib", or_null(match.baseline_memory_mib)},
                       {"memory_mib", or_null(match.memory_mib)}});
  }
  Json differences = Json::array();
  for (const Difference& each : contrast.differences) {
    differences.push_back({{"kind", each.kind},
                           {"name", each.name},
                           {"baseline", or_null(each.baseline_value)},
                           {"value", or_null(each.value)}});
  }
  return {{"sweep", name},
          {"same_metric", contrast.has_same_metric},
          {"verdict", contrast.verdict},
          {"warnings", contrast.warnings},
          {"notes", contrast.notes},
          {"winner_change", change_json(contrast.winner_change)},
          {"own_verdict", or_null(contrast.own_verdict)},
          {"own_change", change_json(contrast.own_change)},
          {"old_winner", or_null(contrast.old_winner)},
          {"scaling_efficiency", or_null(contrast.scaling_efficiency)},
          {"matched", std::move(matches)},
          {"newly_fail", flips_json(contrast.newly_fail)},
          {"newly_fit", flips_json(contrast.newly_fit)},
          {"differences", std::move(differences)}};
}

std::string to_json_text(const Comparison& comparison) {
  Json json{{"format", kJsonFormat}, {"sweeps", Json::array()}, {"comparisons", Json::array()}};
  for (const auto& [name, report] : comparison.sweeps) {
    json["sweeps"].push_back({{"name", name},
                              {"metric", report.run.metric_name},
                              {"gpus", report.run.hardware.gpu_count()},
                              {"trials", report.trials.size()},
                              {"gpu_hours", report.gpu_hours},
                              {"baseline", baseline_json(report)},
                              {"best", best_json(report)}});
  }
  for (std::size_t index = 0; index < comparison.contrasts.size(); ++index) {
    json["comparisons"].push_back(
        contrast_json(comparison.sweeps[index + 1].name, comparison.contrasts[index]));
  }
  return dump_json(json);
}

struct CsvRow {
  std::string kind;
  std::string subject;
  Value baseline;
  Value value;
  std::optional<Margin> change;
  std::optional<double> scaling_efficiency;
  std::string verdict;
};

CsvRow winner_row(const Report& report) {
  if (report.winner() == nullptr) return {"winner"};
  return {.kind = "winner",
          .subject = report.winner()->config.summary(),
          .value = report.winner()->score};
}

std::vector<CsvRow> csv_rows(const Report& baseline, const Report& report,
                             const Contrast& contrast) {
  std::vector<CsvRow> rows{winner_row(report)};
  if (contrast.winner_change) rows[0].baseline = baseline.winner()->score;
  rows[0].verdict = contrast.verdict;
  rows[0].change = contrast.winner_change;
  rows[0].scaling_efficiency = contrast.scaling_efficiency;
  if (!contrast.own_verdict.empty()) {
    const auto own_score = [](const Report& of) {
      return of.own() ? Value(of.own()->score) : Value{};
    };
    rows.push_back({"own_settings",
                    report.baseline()->config.summary(),
                    own_score(baseline),
                    own_score(report),
                    contrast.own_change,
                    {},
                    contrast.own_verdict});
  }
  if (!contrast.old_winner.empty()) rows.push_back({"old_winner", contrast.old_winner});
  for (const std::string& warning : contrast.warnings) rows.push_back({"warning", warning});
  for (const std::string& note : contrast.notes) rows.push_back({"note", note});
  for (const Match& match : contrast.matches) {
    rows.push_back(
        {"matched", match.config.summary(), match.baseline_score, match.score, match.change});
  }
  for (const Flip& flip : contrast.newly_fail) {
    rows.push_back(
        {"newly_fails", flip.config.summary(), flip.score, std::string(to_string(flip.failure))});
  }
  for (const Flip& flip : contrast.newly_fit) {
    rows.push_back(
        {"newly_fits", flip.config.summary(), std::string(to_string(flip.failure)), flip.score});
  }
  for (const Difference& each : contrast.differences)
    rows.push_back({each.kind, each.name, each.baseline_value, each.value});
  return rows;
}

std::string to_csv(const Comparison& comparison) {
  std::string csv =
      "sweep,metric,kind,subject,baseline,value,change,beyond_noise,scaling_efficiency,verdict\n";
  const auto add = [&](const NamedReport& sweep, const CsvRow& row) {
    csv +=
        csv_line({sweep.name, sweep.report.run.metric_name, row.kind, row.subject, row.baseline,
                  row.value, row.change ? Value(row.change->lead) : Value{},
                  row.change ? Value(!row.change->tie) : Value{},
                  row.scaling_efficiency ? Value(*row.scaling_efficiency) : Value{}, row.verdict});
  };
  const NamedReport& baseline = comparison.sweeps.front();
  add(baseline, winner_row(baseline.report));
  for (std::size_t index = 0; index < comparison.contrasts.size(); ++index) {
    const NamedReport& sweep = comparison.sweeps[index + 1];
    for (const CsvRow& row : csv_rows(baseline.report, sweep.report, comparison.contrasts[index]))
      add(sweep, row);
  }
  return csv;
}

}  // namespace

std::string render(const Comparison& comparison, const std::string& format) {
  if (format == "json") return to_json_text(comparison);
  if (format == "csv") return to_csv(comparison);
  const Outline outline = outline_of(comparison);
  return format == "md"     ? to_markdown(outline)
         : format == "html" ? to_html(outline)
                            : to_text(outline);
}

}  // namespace partune::tuner

#include "tuner/report/sections.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_set>

#include "tuner/plan/sweep_kind.h"
#include "tuner/record/code_version.h"
#include "tuner/record/resume.h"
#include "tuner/record/score_scale.h"
#include "tuner/report/breakdown.h"
#include "tuner/report/caveats.h"
#include "tuner/report/gain.h"
#include "tuner/report/not_run.h"
#include "tuner/report/price.h"
#include "tuner/report/progress.h"
#include "tuner/report/throughput.h"
#include "tuner/report/training.h"
#include "tuner/report/wording.h"
#include "tuner/text/display.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using search::Standing;
using storage::Trial;

constexpr std::size_t kMostLevelsShown = 24;

std::string memory_text(const Report& report, const Throughput& figures) {
  std::string peak = format_memory(*report.winner()->peak_memory_mib);
  if (!figures.memory_headroom_mib) return peak;
  return peak + "; " + describe_headroom(*figures.memory_headroom_mib, report.run.hardware);
}

std::vector<Fact> winner_facts(const Report& report, const Standing& winner) {
  std::vector<Fact> facts{
      {"Score", format_score(winner.score, winner.score_error) + " " + report.run.metric_name}};
  if (const std::string kept = describe_figures(report, winner); !kept.empty())
    facts.push_back({"Limits", "it " + kept});
  if (const std::string target = describe_target(report); !target.empty())
    facts.push_back({"Target", target});
  if (const std::int64_t steps = longest_trial(report, winner).result->steps; steps > 0) {
    facts.push_back(
        {"Rests on",
         fmt::format(
             "{}, of up to {}", count_of(winner.trial_ids.size(), "trial"),
             count_of(steps, report.run.metric_name == kProbeMetric ? "step" : "logged step"))});
  }
  if (report.ranking.margin) {
    facts.push_back({"Margin", fmt::format("{}, {}", describe_margin(*report.ranking.margin),
                                           report.label(report.ranking.standings[1].config))});
    facts.push_back({"Noise", describe_noise(report)});
  }
  if (const std::string step = describe_probe(report); !step.empty())
    facts.push_back({"A step", step});
  if (const Words done = rehearsed_phases(report); !done.empty())
    facts.push_back({"Rehearsed", join(done, ", ")});
  if (const std::string left = describe_unrehearsed(report); !left.empty())
    facts.push_back({"Not tried", left});
  if (const auto load = describe_load(report)) facts.push_back({"Load", *load});
  const Throughput figures = winners_throughput(report);
  if (winner.peak_memory_mib) facts.push_back({"Memory", memory_text(report, figures)});
  if (figures.tokens_per_s) {
    facts.push_back(
        {"Speed",
         fmt::format("{} tokens/s{}", format_number(*figures.tokens_per_s),
                     figures.mfu ? fmt::format(", {:.1f}% MFU", 100 * *figures.mfu) : "")});
  }
  if (!report.best_launches.empty()) {
    if (report.baseline() == nullptr && !report.user_command().empty())
      facts.push_back({"Command", report.user_command(), true});
    facts.push_back({"Run again", report.reproduce_command(), true});
  }
  return facts;
}

Section ranking_section(const Report& report) {
  Section section{.title = "Ranking",
                  .columns = {{"#", true},
                              {"Configuration"},
                              {report.run.metric_name, true},
                              {"vs winner", true},
                              {"Memory", true},
                              {"Trials"},
                              {"Remarks"}}};
  section.remark = describe_selection(report);
  std::unordered_set<int> shown;
  for (const std::int64_t id : report.listed) {
    const std::optional<int> place = report.place(id);
    if (!place || !shown.insert(*place).second) continue;
    const Standing& each = report.ranking.standings[*place - 1];
    const search::Margin gap =
        search::margin_between(each, report.ranking.standings.front(), report.run.goal.direction);
    std::vector<std::string> remarks = remarks_on(each);
    if (report.ranking.baseline_place == *place - 1 && report.label(each.config) != "your settings")
      remarks.insert(remarks.begin(), "your settings");
    section.rows.push_back({std::to_string(*place), report.label(each.config),
                            format_score(each.score, each.score_error),
                            *place == 1 || report.winner() == nullptr
                                ? ""
                                : format_change(gap.lead) + (gap.tie ? " (tie)" : ""),
                            each.peak_memory_mib ? format_memory(*each.peak_memory_mib) : "",
                            fmt::format("{}", fmt::join(each.trial_ids, ", ")),
                            join(remarks, ", ")});
  }
  return section;
}

Section effects_section(const Report& report) {
  Section section{.title = "Effect of each dimension",
                  .columns = {{"Dimension"},
                              {"Value"},
                              {"Ran", true},
                              {"OOM", true},
                              {"Failed", true},
                              {"Best", true},
                              {"vs winner", true},
                              {"Changing only this", true}}};
  const auto count = [](int number) { return number == 0 ? "" : std::to_string(number); };
  for (const Effect& effect : report.effects) {
    std::size_t shown = 0;
    for (const Level& level : effect.levels) {
      if (++shown > kMostLevelsShown && !level.is_winners) continue;
      section.rows.push_back({shown == 1 ? effect.dimension : "", search::to_text(level.value),
                              count(level.succeeded), count(level.out_of_memory),
                              count(level.failed_otherwise),
                              level.best_score ? format_number(*level.best_score) : "",
                              level.is_winners ? "winner" : describe_best_change(level),
                              describe_paired_change(level)});
    }
    if (shown > kMostLevelsShown)
      section.remark = "Long lists of values are cut short; the JSON report has all.";
  }
  return section;
}

Section gain_section(const Report& report) {
  Section section{.title = describe_gain(report)};
  if (section.title.empty()) return section;
  if (const std::string why = describe_diagnosis(report); !why.empty())
    section.facts.push_back({"Why", why});
  for (const SettingChange& change : winners_changes(report))
    section.facts.push_back({"Change", describe(change), true});
  std::vector<std::string> restated;
  for (const SettingChange& change : winners_changes(report, /*only_restated=*/true))
    restated.push_back(change.name + " " + change.after);
  if (!restated.empty()) section.facts.push_back({"Spelt out", join(restated, ", "), true});
  if (const std::string scores = describe_scores(report); !scores.empty())
    section.facts.push_back({"Measured", scores});
  if (report.best_launches.empty()) {
    section.remark = "No command is on record.";
  } else {
    section.facts.push_back({"Command", report.user_command(), true});
  }
  return section;
}

Section logs_section(const Report& report) {
  Section section{.title = "Logs", .columns = {{"Trial", true}, {"Folder"}}};
  std::vector<std::int64_t> ids = report.listed;
  std::ranges::sort(ids);
  for (const std::int64_t id : ids) {
    if (!report.trial(id).log_dir.empty())
      section.rows.push_back({std::to_string(id), report.trial(id).log_dir});
  }
  for (const Trial& each : report.rehearsals)
    section.rows.push_back({fmt::format("rehearsal {}", each.id), each.log_dir});
  if (!section.rows.empty())
    section.remark =
        "The folders are in " +
        std::filesystem::absolute(report.database).lexically_normal().parent_path().string();
  return section;
}

Section headline_section(const Report& report) {
  Section section{.title = headline_of(report) + "."};
  if (const Standing* winner = report.winner()) {
    section.title = fmt::format("{}: {} (trial {})", headline_of(report),
                                report.label(winner->config), winner->typical_trial_id);
    section.facts = winner_facts(report, *winner);
  }
  if (report.closest()) section.facts.push_back({"Closest", describe_closest(report)});
  for (const Trial& trial : report.trials) {
    if (report.is_running(trial))
      section.facts.push_back(
          {"Running", fmt::format("{} (trial {})", report.label(trial.config), trial.id)});
  }
  const storage::Run& run = report.run;
  section.facts.push_back(
      {"Search", fmt::format("{} over {}{}, {}; {}", count_of(report.trials.size(), "trial"),
                             count_of(run.candidate_count, "candidate"),
                             report.search_s > 0 ? " in " + format_duration(report.search_s) : "",
                             describe_cost(report.gpu_hours, run),
                             run.ending.empty()      ? "not finished"
                             : report.has_finished() ? run.ending_reason
                                                     : run.ending)});
  if (const std::string payback = describe_payback(report); !payback.empty())
    section.facts.push_back({"Cost", payback});
  for (std::string& line : caveats(report)) section.facts.push_back({"Warning", std::move(line)});
  for (const Offer& offer : offers(report)) {
    section.facts.push_back({"Offer", describe(offer)});
    if (!offer.user_command.empty())
      section.facts.push_back({"Its command", offer.user_command, true});
  }
  for (std::string& line : faster_losers(report))
    section.facts.push_back({"Lost", std::move(line)});
  if (report.winner() != nullptr) {
    for (std::string& line : unmeasured_rivals(report))
      section.facts.push_back({"No score", std::move(line)});
  }
  for (const auto& [topic, note] : run.notes) {
    if (topic == kCodeNote && report.winner() != nullptr) continue;  // it is among the caveats
    if (topic == kCheckpointNote) continue;  // there too, if the winner has another layout
    section.facts.push_back({topic == kEchoNote ? "Warning" : "Note", note});
  }
  return section;
}

Section loss_section(const Report& report) {
  constexpr std::size_t kMostRows = 10;
  Section section{.title = "Loss at the same steps", .columns = {{"Step", true}}};
  const std::vector<const Standing*> shown = loss_curves_to_show(report);
  std::map<std::int64_t, std::vector<std::string>> rows;
  for (std::size_t column = 0; column < shown.size(); ++column) {
    const Trial& trial = longest_trial(report, *shown[column]);
    section.columns.push_back(
        {report.label(trial.config) + (!shown[column]->is_safe() ? " (cannot win)" : ""), true});
    for (const auto& [step, loss] : ScoreScale(report.run, report.trials).comparable(trial).loss) {
      std::vector<std::string>& row = rows.try_emplace(step, shown.size() + 1).first->second;
      row[0] = std::to_string(step);
      row[column + 1] = format_number(loss);
    }
  }
  std::erase_if(rows, [](const auto& row) {
    return std::ssize(row.second) - std::ranges::count(row.second, "") < 3;
  });
  for (std::size_t at = 0; auto& [step, row] : rows) {
    if (at++ % ((rows.size() - 1) / kMostRows + 1) == 0) section.rows.push_back(std::move(row));
  }
  return section;
}

Section failures_section(const Report& report) {
  Section section{.title = "Failed or not ranked",
                  .columns = {{"Trial", true}, {"Configuration"}, {"Outcome"}, {"Why"}}};
  for (const std::int64_t id : report.listed) {
    const Trial& trial = report.trial(id);
    if (report.place(id) || report.is_running(trial)) continue;
    section.rows.push_back(
        {std::to_string(id), report.label(trial.config),
         std::string(trial.result ? to_string(trial.result->outcome) : "unfinished"),
         describe_result(trial)});
  }
  return section;
}

Outline outline_of(const Report& report) {
  return {report.title(),
          {unfinished_section(report), gain_section(report), headline_section(report),
           target_section(report), ranking_section(report), loss_section(report),
           failures_section(report), breakdown_section(report), not_run_section(report),
           not_run_list_section(report), effects_section(report), logs_section(report),
           setup_section(report)}};
}

}  // namespace

std::optional<DpEstimation> target_of(const Report& report) {
  return &kind_of(report.run) == &dp_estimation() ? dp_estimation_in(report.run.spec_json)
                                                  : std::nullopt;
}

std::string describe_target(const Report& report) {
  const std::optional<DpEstimation> target = target_of(report);
  if (!target) return "";
  std::string text = fmt::format(
      "This sweep looks for a layout for {} GPUs, and each trial ran one replica of such a layout.",
      target->estimated_num_gpus);
  if (const Standing* winner = report.winner()) {
    text += fmt::format(" On the target, this one becomes {}.",
                        Extrapolation(*target, report.run, report.trials)
                            .on_target(report.trial(winner->typical_trial_id))
                            .summary());
  }
  return text;
}

Section target_section(const Report& report) {
  const std::optional<DpEstimation> target = target_of(report);
  return target ? Extrapolation(*target, report.run, report.trials).summary(report.ranking)
                : Section{};
}

std::string describe_selection(const Report& report) {
  if (report.listed.size() == report.trials.size()) return "";
  if (report.listed.empty())
    return fmt::format("None of the {} is listed, since none matches ({}).",
                       count_of(report.trials.size(), "trial"), report.selection);
  return fmt::format("Listing {} of {} trials ({}).", report.listed.size(), report.trials.size(),
                     report.selection);
}

Section setup_section(const Report& report) {
  const storage::Run& run = report.run;
  Section section{
      .title = "Setup",
      .facts = {{"Hardware", describe_hardware(run.hardware)}, {"Search", run.algorithm}}};
  const auto add_pairs = [&](const char* label, const storage::Facts& facts, const char* between) {
    std::vector<std::string> pairs;
    for (const auto& [name, value] : facts) pairs.push_back(name + between + value);
    if (!pairs.empty()) section.facts.push_back({label, join(pairs, ", ")});
  };
  if (const std::string model = describe_model(run.model); !model.empty()) {
    section.facts.push_back({"Model", model});
  }
  if (const storage::Trial* own = report.baseline(); own && !report.unvaried_words.empty())
    section.facts.push_back({"Your settings", own->config.summary()});
  if (!run.tuner_file.empty()) section.facts.push_back({"Tuner file", run.tuner_file});
  section.facts.push_back({"Last run", format_time(run.started_unix_s)});
  add_pairs("Versions", run.versions, " ");
  add_pairs("Environment", run.environment, "=");
  return section;
}

std::string render_headline(const Report& report) {
  return to_text({.sections = {unfinished_section(report), gain_section(report),
                               headline_section(report), target_section(report)}});
}
std::string render_text(const Report& report) { return to_text(outline_of(report)); }
std::string render_markdown(const Report& report) { return to_markdown(outline_of(report)); }

}  // namespace partune::tuner

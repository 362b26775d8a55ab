#include "tuner/report/breakdown.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "search/strategy/calibration.h"
#include "tuner/plan/sweep_kind.h"
#include "tuner/record/score_scale.h"
#include "tuner/report/progress.h"
#include "tuner/report/throughput.h"
#include "tuner/spec/metric.h"
#include "tuner/text/display.h"

namespace partune::tuner {
namespace {

using search::MemoryParts;
using search::Standing;
using search::TimeParts;

// The fit's cost grows with its trials, and the slowest say little about the winner.
constexpr std::size_t kMostFittedCandidates = 16;

constexpr std::pair<const char*, double TimeParts::*> kTimeRows[] = {
    {"compute and recompute", &TimeParts::compute_s},
    {"communication", &TimeParts::communication_s},
    {"pipeline bubble", &TimeParts::bubble_s},
    {"optimizer", &TimeParts::optimizer_s}};

constexpr std::pair<const char*, double MemoryParts::*> kMemoryRows[] = {
    {"weights", &MemoryParts::weights_mib},
    {"gradients", &MemoryParts::gradients_mib},
    {"optimizer state", &MemoryParts::optimizer_mib},
    {"activations", &MemoryParts::activations_mib},
    {"logits", &MemoryParts::logits_mib},
    {"other", &MemoryParts::overhead_mib}};

std::vector<std::pair<std::string, const Standing*>> roles_in(const Report& report) {
  std::vector<std::pair<std::string, const Standing*>> roles{{"winner", report.winner()}};
  const std::size_t baseline = report.ranking.baseline_place.value_or(0);
  if (baseline > 0) roles.emplace_back("baseline", &report.ranking.standings[baseline]);
  if (report.runner_up() != nullptr) roles.emplace_back("runner_up", report.runner_up());
  return roles;
}

std::string title_of(const Report& report, const std::string& role) {
  return role == "winner"     ? headline_of(report)
         : role == "baseline" ? "Your settings"
                              : "Runner-up";
}

// Which part accounts for most of what the winner saves on the next column.
std::string main_saving(const std::vector<Breakdown>& all) {
  constexpr double kLeastSaving = 0.03;
  if (all.size() < 2 || all[0].step.total_s() > (1 - kLeastSaving) * all[1].step.total_s())
    return "";
  const char* rival = all[1].role == "baseline" ? "your settings" : "the runner-up";
  if (all[1].formula_s / all[0].formula_s <
      std::sqrt(all[1].step.total_s() / all[0].step.total_s())) {
    return fmt::format(
        " The formulas explain less than half of the lead over {}, so its cause may be something "
        "that they do not model.",
        rival);
  }
  const auto saving_s = [&](const auto& row) {
    return all[1].step.*row.second - all[0].step.*row.second;
  };
  return fmt::format(" By this estimate, the largest saving against {} is in {}.", rival,
                     std::ranges::max(kTimeRows, {}, saving_s).first);
}

}  // namespace

std::vector<Breakdown> estimate_breakdowns(const Report& report) {
  const storage::Run& run = report.run;
  const Standing* winner = report.winner();
  if (winner == nullptr || !winner->config.has_layout() ||
      !MetricName(run.metric_name).is_speed() ||
      kind_of(run).between_trials() != SweepKind::Difference::kNone ||
      run.model.global_batch_size <= 0 || search::Job(run.model, run.hardware).size_is_guessed)
    return {};
  const std::optional<StepTime> winners = winners_step_time(report);
  if (!winners || !(winner->score > 0)) return {};
  // From the pooled scores, so that the totals agree with the ranking.
  const auto step_s = [&](const Standing& each) {
    return winners->seconds * (1 + search::margin_between(*winner, each, run.goal.direction).lead);
  };

  auto roles = roles_in(report);
  std::erase_if(roles, [](const auto& role) { return !(role.second->score > 0); });
  search::PastSweep past{run.model, run.hardware, run.goal.direction};
  for (const Standing& each : report.ranking.standings) {
    const bool has_role =
        std::ranges::count(roles, &each, [](const auto& role) { return role.second; }) > 0;
    if (!(each.score > 0) || (!has_role && past.history.size() >= kMostFittedCandidates)) continue;
    search::Result result = *report.trial(each.typical_trial_id).result;
    result.step_s = step_s(each);
    past.history.push_back({each.typical_trial_id, each.config, search::Purpose::kSearch, result});
  }
  std::vector<search::Config> configs;
  configs.reserve(roles.size());
  for (const auto& role : roles) configs.push_back(role.second->config);
  const std::vector<search::Preview> previews =
      search::calibrated_preview(configs, run.model, run.hardware, {}, past);

  const std::vector<search::Preview> unfitted =
      search::preview(configs, run.model, run.hardware, {});
  std::vector<Breakdown> all;
  for (const auto& [role, standing] : roles) {
    const search::Preview& preview = previews[all.size()];
    Breakdown& each = all.emplace_back(Breakdown{role, standing->config,
                                                 scaled_to(preview.step, step_s(*standing)),
                                                 unfitted[all.size()].step.total_s()});
    if (standing->peak_memory_mib)
      each.memory = scaled_to(preview.memory, *standing->peak_memory_mib);
  }
  return all;
}

Section breakdown_section(const Report& report) {
  const std::vector<Breakdown> all = estimate_breakdowns(report);
  if (all.empty()) return {};
  Section section{.title = "Where the time and memory go (an estimate)",
                  .remark =
                      "The totals were measured. Their split comes from formulas that were fitted "
                      "to this sweep's trials, and not from a profiler." +
                      main_saving(all),
                  .columns = {{"Part"}}};
  const auto add_row = [&](const std::string& label, const auto& cell) {
    std::vector<std::string>& row = section.rows.emplace_back(1, label);
    for (const Breakdown& each : all) row.push_back(cell(each));
  };
  const auto share = [](double part, double total) {
    return fmt::format(" ({:.0f}%)", 100 * part / total);
  };
  for (const Breakdown& each : all) {
    section.columns.push_back({title_of(report, each.role), true});
    section.facts.push_back({title_of(report, each.role), report.label(each.config)});
  }
  const auto in_words = [in_ms = all[0].step.total_s() < 1](double seconds) {
    return in_ms ? fmt::format("{:.1f} ms", 1000 * seconds) : fmt::format("{:.2f} s", seconds);
  };
  add_row(
      winners_step_time(report)->is_by_our_clock ? "Step time, by partune's clock" : "Step time",
      [&](const Breakdown& each) { return in_words(each.step.total_s()); });
  for (const auto& row : kTimeRows) {
    add_row(fmt::format("· {}", row.first), [&](const Breakdown& each) {
      return in_words(each.step.*row.second) + share(each.step.*row.second, each.step.total_s());
    });
  }
  if (std::ranges::none_of(all, [](const Breakdown& each) { return each.memory.has_value(); }))
    return section;
  add_row("Peak memory", [](const Breakdown& each) {
    return each.memory ? format_memory(each.memory->total_mib()) : "";
  });
  for (const auto& row : kMemoryRows) {
    add_row(fmt::format("· {}", row.first), [&](const Breakdown& each) {
      if (!each.memory) return std::string();
      return format_memory((*each.memory).*row.second) +
             share((*each.memory).*row.second, each.memory->total_mib());
    });
  }
  return section;
}

}  // namespace partune::tuner

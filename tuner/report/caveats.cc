#include "tuner/report/caveats.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "tuner/record/code_version.h"
#include "tuner/record/score_scale.h"
#include "tuner/report/device_caveats.h"
#include "tuner/report/progress.h"
#include "tuner/report/training.h"
#include "tuner/report/wording.h"
#include "tuner/spec/metric.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using search::LossFault;
using search::Outcome;
using search::Standing;

std::string describe_fault(LossFault fault) {
  switch (fault) {
    case LossFault::kZero: return "its loss is zero, unlike the others'";
    case LossFault::kNotFalling: return "its loss does not fall as the others' does";
    case LossFault::kOffLevel: return "its loss is far from the others' at the same steps";
    case LossFault::kDisputed: return "its loss is far from another candidate's at the same steps";
    case LossFault::kNone: break;
  }
  return "";
}

std::string describe_breach(const search::Breach& breach) {
  return fmt::format(
      "breaks {} ({})", breach.requirement.text(),
      breach.value ? "it reached " + format_number(*breach.value) : "its log has no such figure");
}

std::string describe_growth(const Report& report, const Standing& standing) {
  return fmt::format(
      "its memory grows by {} MiB a step and would fill the device at step {}",
      format_number(longest_trial(report, standing).result->memory_growth_mib_per_step.value_or(0)),
      format_number(*standing.memory_full_at_step));
}

std::string why_it_cannot_train(const Report& report, const Standing& standing) {
  if (standing.failed_rehearsal || standing.unsaved) return why_rehearsal_failed(standing);
  if (!standing.refuted_setting.empty())
    return standing.refuted_setting +
           " was taken for a setting of the micro batch, the loader workers or recompute, but the "
           "probe did not see the job follow it";
  if (standing.has_wrong_loss()) {
    return describe_fault(standing.loss_fault) +
           "; `partune report` shows the curves, and \"check_loss\": false ends this check";
  }
  return describe_growth(report, standing) +
         fmt::format(
             "; search_algo.planned_steps says how long it must last, and if it settles later, "
             "raise long_trial_steps and pass --retry {}",
             longest_trial(report, standing).id);
}

// The winner's other trials may have been stopped before their end.
std::optional<std::string> describe_crash_at_exit(const Report& report, const Standing& winner) {
  const storage::Trial* crashed = nullptr;
  for (const auto* trials : {&report.trials, &report.rehearsals}) {
    for (const storage::Trial& trial : *trials) {
      if (!trial.evidence.has(storage::Flag::kFailedAtExit)) continue;
      if (crashed == nullptr || trial.config.identity() == winner.config.identity())
        crashed = &trial;
    }
  }
  if (crashed == nullptr) return std::nullopt;
  return fmt::format(
      "a worker crashed after its last step in trial {} ({}); check that the real job saves its "
      "result before that",
      crashed->id, report.label(crashed->config));
}

void add_caveats_of_winner(const Report& report, const Standing& winner,
                           std::vector<std::string>& lines) {
  if (!winner.within_memory_limit) {
    lines.emplace_back("no trial is known to leave `buffer` free; this one used the least memory");
  }
  const storage::Trial& longest = longest_trial(report, winner);
  if (longest.evidence.has(storage::Flag::kFewSamples)) {
    lines.emplace_back("its score rests on fewer than 5 steps; give the trials more steps or time");
  }
  if (winner.failed_on_repeat) lines.emplace_back("it failed when it was run again");
  if (auto crash = describe_crash_at_exit(report, winner)) lines.push_back(std::move(*crash));
  if (!winner.can_train()) {
    lines.push_back("no candidate was found that can train, not even this one: " +
                    why_it_cannot_train(report, winner));
  } else if (winner.loss_fault == LossFault::kDisputed) {
    lines.push_back(describe_fault(winner.loss_fault) +
                    ", and either may be wrong; `partune report` shows the curves, and "
                    "\"check_loss\": false ends this check");
  }
  const bool is_known_to_last =
      longest.result->memory_growth_mib_per_step && report.run.goal.device_memory_mib;
  if (winner.memory_growing && !is_known_to_last) {
    lines.push_back(fmt::format("its memory was still growing when it ended{}",
                                longest.result->memory_growth_mib_per_step
                                    ? "; give max_mem_usage to learn whether the device would fill"
                                    : ""));
  }
}

// A script's own rate may leave out time, such as that of its loader.
std::optional<std::string> contradiction_of_clock(const Report& report, const Standing& winner) {
  constexpr double kLeastSlowdown = 1.15;
  const std::optional<std::size_t> place = report.ranking.baseline_place;
  if (place.value_or(0) == 0 || !MetricName(report.run.metric_name).is_speed() ||
      report.run.metric_name == kProbeMetric)
    return std::nullopt;
  const Standing& baseline = report.ranking.standings[*place];
  const auto changes_work = [&](const search::Setting& setting) {
    return names_work_of_step(setting.name) && setting.value != baseline.config.get(setting.name);
  };
  const ScoreScale scale(report.run, report.trials);
  const auto step_s = [&](const Standing& each) {
    return scale.comparable(longest_trial(report, each)).step_s;
  };
  if (winner.config.has_layout() || std::ranges::any_of(winner.config.extras(), changes_work) ||
      !step_s(winner) || !step_s(baseline) ||
      *step_s(winner) < kLeastSlowdown * *step_s(baseline) ||
      !search::is_better(report.run.goal.direction, winner.score, baseline.score))
    return std::nullopt;
  return fmt::format(
      "by partune's clock its steps take {:.1f}x as long as yours, so {} may leave out time, such "
      "as "
      "a loader's stalls; if a step is the same work in both, tune again without --metric",
      *step_s(winner) / *step_s(baseline), report.run.metric_name);
}

// The mean over a candidate's trials.
search::HostLoad usual_load(const Report& report, const Standing& standing) {
  search::HostLoad load;
  for (const std::int64_t id : standing.trial_ids) {
    const search::HostLoad& each = report.trial(id).result->host_load;
    load.other_cores += each.other_cores / standing.trial_ids.size();
    load.delay_share += each.delay_share / standing.trial_ids.size();
  }
  return load;
}

std::optional<std::string> describe_unsteadiness(const Report& report) {
  constexpr double kLoadThatMatters = 0.25;
  constexpr double kLossThatMatters = -0.05;
  if (describe_load(report, kLoadThatMatters)) {
    return "other processes kept the trials waiting for the CPU, so an idle host may give another "
           "result; tune again at a quieter time";
  }
  const search::ClusterNoise& noise = *report.ranking.noise;
  const bool is_unsteady =
      !noise.is_assumed() &&
      (noise.drift() > 0 || noise.run_noise() >= search::ClusterNoise::kAssumedRunNoise);
  // Only the interval's far end says whether anything that matters is at stake.
  const auto& margin = report.ranking.margin;
  if (!is_unsteady || !margin || !margin->tie || margin->low >= kLossThatMatters)
    return std::nullopt;
  return "the trials' speed was too unsteady to tell the winner from the runner-up; raise "
         "task_limit or "
         "max_search_time if one was reached, or tune at a quieter time";
}

// The best of those whose later steps, unlike their score, were better than the winner's.
std::optional<std::string> late_overtaking(const Report& report, const Standing& winner) {
  constexpr double kLeastLead = 0.05;
  const auto late_lead = [&](const Standing& each) {
    const double lead = search::margin_between(each, winner, report.run.goal.direction).lead;
    const bool has_changed = each.is_safe() && each.late_cost < winner.late_cost;
    return has_changed ? (1 + lead) * winner.late_cost / each.late_cost - 1 : 0;
  };
  const Standing& rival = *std::ranges::max_element(report.ranking.standings, {}, late_lead);
  if (late_lead(rival) < kLeastLead) return std::nullopt;
  return fmt::format(
      "the scores had not settled: in its later steps {} was {:.0f}% better than the winner in its "
      "own; raise min_steps, and the script's steps, to see whether that lasts",
      report.label(rival.config), 100 * late_lead(rival));
}

std::string why_it_lost(const Report& report, const Standing& loser) {
  if (loser.breach) return "it " + describe_breach(*loser.breach);
  if (!loser.within_memory_limit) {
    return fmt::format("it used {}, and `buffer` and max_mem_usage allow less than {}",
                       format_memory(*loser.peak_memory_mib),
                       format_memory(*report.run.goal.memory_limit_mib));
  }
  for (const storage::Trial& trial : std::views::reverse(report.trials)) {
    if (!loser.failed_on_repeat) break;
    if (!trial.counts() || !trial.result || !search::blames_candidate(trial.result->outcome) ||
        trial.config.identity() != loser.config.identity())
      continue;
    return fmt::format(
        "it ended in {0} when it was run again (trial {1}); if that was not its fault, pass "
        "--retry {1}",
        to_string(trial.result->outcome), trial.id);
  }
  if (report.ranking.baseline_place == 0)
    return "its lead over your own settings is within the noise";
  return fmt::format("its lead is within the noise, and the winner {}uses less memory",
                     report.ranking.baseline_place ? "changes less of your command or " : "");
}

std::string remedy_for(const search::Result& result) {
  if (result.outcome == Outcome::kHang)
    return "; \"hang_detection\": false waits for max_time_per_task";
  if (result.cause == search::Cause::kTimeLimit || result.cause == search::Cause::kAllStepsSkipped)
    return "; raise max_time_per_task, or the script's steps";
  if (result.cause == search::Cause::kShmFull) return "; give the job a larger /dev/shm";
  return "";
}

}  // namespace

const storage::Trial& longest_trial(const Report& report, const Standing& standing) {
  const auto steps = [&](std::int64_t id) { return report.trial(id).result->steps; };
  return report.trial(std::ranges::max(standing.trial_ids, {}, steps));
}

std::vector<std::string> remarks_on(const Standing& standing) {
  std::vector<std::string> remarks;
  if (!standing.within_memory_limit) remarks.emplace_back("leaves less than `buffer` free");
  if (standing.breach) remarks.push_back(describe_breach(*standing.breach));
  if (standing.failed_on_repeat) remarks.emplace_back("failed on a repeat");
  if (standing.failed_rehearsal || standing.unsaved) remarks.emplace_back("failed its rehearsal");
  if (!standing.refuted_setting.empty())
    remarks.push_back(standing.refuted_setting + " is not what it seemed");
  for (const search::TrainingChange& each : standing.differences)
    remarks.push_back(fmt::format("differs in {}", search::kDifferenceNames[each.kind]));
  if (standing.memory_full_at_step) {
    remarks.push_back("memory would be full at step " +
                      format_number(*standing.memory_full_at_step));
  } else if (standing.memory_growing) {
    remarks.emplace_back("memory still growing");
  }
  if (standing.loss_fault != LossFault::kNone)
    remarks.push_back(describe_fault(standing.loss_fault));
  return remarks;
}

std::string describe_figures(const Report& report, const Standing& standing) {
  std::vector<std::string> parts;
  for (const search::Requirement& each : report.run.goal.requirements) {
    const std::optional<double> value = report.figure(standing, each);
    parts.push_back(
        value && each.is_met_by(*value)
            ? fmt::format("keeps {} (it reached {})", each.text(), format_number(*value))
            : describe_breach({each, value}));
  }
  return join(parts, ", and ");
}

std::string describe_closest(const Report& report) {
  const Standing* closest = report.closest();
  if (closest == nullptr) return "";
  return fmt::format("{} (trial {}), which {}", report.label(closest->config),
                     closest->typical_trial_id, describe_figures(report, *closest));
}

std::vector<std::string> caveats(const Report& report) {
  std::vector<std::string> lines;
  const Standing* winner = report.winner();
  if (winner == nullptr) return lines;
  if (auto early = describe_early_stop(report)) lines.push_back(std::move(*early));
  if (report.run.notes.contains(kCodeNote)) lines.push_back(report.run.notes.at(kCodeNote));
  if (auto doubt = contradiction_of_clock(report, *winner)) lines.push_back(std::move(*doubt));
  add_caveats_of_winner(report, *winner, lines);
  std::ranges::move(caveats_of_training(report), std::back_inserter(lines));
  std::ranges::move(device_caveats(report.trials), std::back_inserter(lines));
  for (const Standing& each : report.ranking.standings) {
    if (each.can_train() ||
        !search::is_better(report.run.goal.direction, each.score, winner->score))
      continue;
    lines.push_back(fmt::format("{} is faster but cannot win: {}", report.label(each.config),
                                why_it_cannot_train(report, each)));
  }
  // The majority can be the one that is wrong.
  const auto& standings = report.ranking.standings;
  const auto off_level = std::ranges::count(standings, LossFault::kOffLevel, &Standing::loss_fault);
  const auto slower = std::ranges::find_if(standings, [&](const Standing& each) {
    return each.loss_fault == LossFault::kOffLevel &&
           !search::is_better(report.run.goal.direction, each.score, winner->score);
  });
  if (!report.ranking.baseline_place && slower != standings.end() &&
      4 * off_level >= std::ssize(standings)) {
    lines.push_back(
        fmt::format("the loss of {} of {} candidates, such as {}, is far from the winner's; check "
                    "in `partune report` which is right, or set \"check_loss\": false",
                    off_level, standings.size(), report.label(slower->config)));
  }
  if (const auto doubt = find_unlike_work(report.run, report.trials))
    lines.push_back(doubt->message);

  if (auto late = late_overtaking(report, *winner)) lines.push_back(std::move(*late));
  if (auto doubt = describe_unsteadiness(report)) lines.push_back(std::move(*doubt));
  return lines;
}

std::vector<std::string> faster_losers(const Report& report) {
  constexpr double kLeastLeadShown = 0.0005;
  const Standing* winner = report.winner();
  if (winner == nullptr) return {};
  const auto lead = [&](const Standing* each) {
    const auto direction = report.run.goal.direction;
    return std::min(
        search::margin_between(*each, *winner, direction).lead,
        search::margin_between({.score = each->score}, {.score = winner->score}, direction).lead);
  };
  std::map<int, std::vector<const Standing*>> by_reason;  // in the order of why_it_lost()
  for (const Standing& each : report.ranking.standings) {
    if (!each.can_train() || each.is_other_training || lead(&each) < kLeastLeadShown) continue;
    by_reason[each.breach                 ? 0
              : !each.within_memory_limit ? 1
              : each.failed_on_repeat     ? 2
                                          : 3]
        .push_back(&each);
  }
  std::vector<std::string> lines;
  for (const auto& [reason, losers] : by_reason) {
    const Standing* best = std::ranges::max(losers, {}, lead);
    lines.push_back(fmt::format("{} scored {:.1f}% better, but {}", report.label(best->config),
                                100 * lead(best), why_it_lost(report, *best)));
    if (losers.size() > 1)
      lines.back() +=
          fmt::format("; {} lost in the same way", count_of(losers.size() - 1, "more candidate"));
  }
  return lines;
}

std::vector<std::string> unmeasured_rivals(const Report& report) {
  std::map<std::string, const storage::Trial*> last_failures;  // by identity
  for (const storage::Trial& trial : report.trials) {
    if (trial.result && !trial.out_of_space && !trial.is_imported())
      last_failures[trial.config.identity()] = &trial;
  }
  for (const Standing& each : report.ranking.standings) last_failures.erase(each.config.identity());
  std::map<std::string, std::vector<std::string>> names;  // by what follows them
  for (const auto& [identity, trial] : last_failures) {
    const search::Result& result = *trial->result;
    // These are measurements too: the candidate cannot run.
    const bool is_settled =
        result.outcome == Outcome::kOom || result.outcome == Outcome::kInvalidConfig ||
        (result.outcome == Outcome::kNan && result.cause != search::Cause::kAllStepsSkipped) ||
        (result.score && trial->counts());
    if (is_settled) continue;
    const std::string how =
        result.score ? "was set aside and not run again"
        : result.outcome == Outcome::kInterrupted && !report.has_finished()
            ? "was interrupted, and runs again when the sweep goes on"
            : fmt::format(
                  "ended in {}{}, and --retry {} tries again", to_string(result.outcome),
                  result.cause == search::Cause::kNone ? "" : " (" + result.cause.name() + ")",
                  to_string(result.outcome));
    names[how + remedy_for(result)].push_back(report.label(trial->config));
  }
  std::vector<std::string> lines;
  lines.reserve(names.size());
  for (const auto& [how, candidates] : names) lines.push_back(join(candidates, "; ") + " " + how);
  return lines;
}

std::string describe_noise(const Report& report) {
  const search::ClusterNoise& noise = *report.ranking.noise;
  if (noise.is_assumed()) {
    return fmt::format("assumed to be {:g}% between runs, since nothing ran twice{}",
                       100 * search::ClusterNoise::kAssumedRunNoise,
                       report.run.algorithm == "guided" || report.run.algorithm == "import"
                           ? ""
                           : "; \"run_off\": true under search_algo measures it");
  }
  std::string text = fmt::format("runs differed by about {:.1f}%", 100 * noise.run_noise());
  if (noise.drift() == 0) return text;
  return fmt::format(
      "{}, and the cluster's speed changed{}; scores are shown as measured, but compared after "
      "corrections of up to {:.0f}%",
      text,
      std::ranges::any_of(
          report.trials,
          [](const storage::Trial& each) { return each.result && each.result->had_neighbours; })
          ? " or trials slowed each other"
          : "",
      100 * noise.drift());
}

std::optional<std::string> describe_load(const Report& report, double least_allowance) {
  const search::Ranking& ranking = report.ranking;
  const std::size_t place = std::max<std::size_t>(1, ranking.baseline_place.value_or(0));
  const auto& margin = ranking.baseline_place > 0 ? ranking.gain : ranking.margin;
  if (!margin || margin->load_allowance <= least_allowance) return std::nullopt;
  const search::HostLoad first = usual_load(report, ranking.standings.front());
  const search::HostLoad other = usual_load(report, ranking.standings[place]);
  return fmt::format(
      "other processes kept {:.1f} CPU cores busy, and may have taken {:.0f}% of the winner's time "
      "and {:.0f}% of {}",
      (first.other_cores + other.other_cores) / 2, 100 * first.delay_share, 100 * other.delay_share,
      ranking.baseline_place > 0 ? "your own settings'" : "the runner-up's");
}

std::vector<const Standing*> loss_curves_to_show(const Report& report) {
  constexpr std::size_t kMostFaulty = 5;
  std::vector<const Standing*> shown;
  const Standing* sound = nullptr;
  const auto length = [&](const Standing* each) {
    return longest_trial(report, *each).result->loss.size();
  };
  for (const Standing& each : report.ranking.standings) {
    const bool is_faulty = each.loss_fault != LossFault::kNone ||
                           std::ranges::count(each.differences, search::TrainingChange::kLoss,
                                              &search::TrainingChange::kind) > 0;
    if (is_faulty && shown.size() < kMostFaulty) shown.push_back(&each);
    if (!is_faulty && (sound == nullptr || length(&each) > length(sound))) sound = &each;
  }
  if (!shown.empty() && sound != nullptr) shown.push_back(sound);
  return shown;
}

}  // namespace partune::tuner

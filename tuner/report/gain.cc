#include "tuner/report/gain.h"

#include <fmt/core.h>

#include <cmath>

#include "tuner/record/score_scale.h"
#include "tuner/report/caveats.h"
#include "tuner/report/progress.h"
#include "tuner/report/training.h"
#include "tuner/spec/metric.h"
#include "tuner/text/display.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

bool measures_speed(const Report& report) { return MetricName(report.run.metric_name).is_speed(); }

double share_saved(const search::Margin& gain) { return gain.lead / (1 + gain.lead); }

// Of the user's own settings, if a gain in speed and the time of their step are known.
std::optional<search::Result> own_timed_result(const Report& report) {
  const search::Ranking& ranking = report.ranking;
  if (report.winner() == nullptr || !ranking.gain || !measures_speed(report)) return std::nullopt;
  const storage::Trial& trial =
      report.trial(ranking.standings[*ranking.baseline_place].typical_trial_id);
  search::Result result = ScoreScale(report.run, report.trials).comparable(trial);
  return result.step_s > 0 ? std::optional(std::move(result)) : std::nullopt;
}

std::string describe_saving(const Report& report) {
  if (!measures_speed(report)) return "";
  if (const std::optional<Saving> saving = time_saved(report)) {
    return fmt::format("; {} steps take {} less", format_number(saving->steps),
                       format_duration(saving->seconds));
  }
  return fmt::format("; every hour of training takes {} less",
                     format_duration(3600 * share_saved(*report.ranking.gain)));
}

std::string why_baseline_stays(const Report& report) {
  const search::Ranking& ranking = report.ranking;
  constexpr double kLossThatMatters = -0.03;
  if (ranking.standings.size() == 1) return "Only your own settings have a score";
  const std::optional<search::Margin>& margin = ranking.margin;
  if (!margin || margin->lead > kLossThatMatters) {
    return offers(report).empty()
               ? "Your settings are already the best found"
               : "Your settings are the best found, apart from offers that change the training";
  }
  return fmt::format(
      "Nothing has beaten your settings beyond the noise, although {} measured {:.2f}x as fast; "
      "more or longer trials may settle it",
      report.label(ranking.standings[1].config), 1 / (1 + margin->lead));
}

std::string why_baseline_has_no_score(const search::Result& result) {
  if (result.outcome == search::Outcome::kOom)
    return "Your settings ran out of memory; the winner is the fastest found that fits";
  if (result.cause == search::Cause::kUnfinished)
    return "Your own settings have not been measured yet";
  return fmt::format("Your settings ended in {}, so there is no gain to give",
                     to_string(result.outcome));
}

}  // namespace

std::string describe_gain(const Report& report) {
  const storage::Trial* baseline = report.baseline();
  if (baseline == nullptr || report.winner() == nullptr) return "";
  const search::Ranking& ranking = report.ranking;
  if (report.is_running(*baseline)) return "Your own settings are being measured";
  if (!ranking.gain) return why_baseline_has_no_score(Report::result_of(*baseline));
  if (ranking.baseline_place == 0 && (!report.has_finished() || describe_early_stop(report)))
    return "Nothing has beaten your settings so far";
  if (ranking.baseline_place == 0) return why_baseline_stays(report);
  const search::Margin& gain = *ranking.gain;
  std::string interval =
      fmt::format("({:.2f} to {:.2f}{}{})", 1 + gain.low.value_or(0), 1 + gain.high.value_or(0),
                  gain.load_allowance > 0 ? ", on a busy host" : "",
                  gain.pairs == 0 ? ", but the two did not run in turn" : "");
  if (gain.tie || gain.lead <= 0) {
    return fmt::format("Your settings cannot win ({}); the winner is {:.2f}x as fast {}",
                       join(remarks_on(ranking.standings[*ranking.baseline_place]), ", "),
                       1 + gain.lead, interval);
  }
  // A first run may have filled a cache, and no interval allows for that.
  if (ranking.standings[*ranking.baseline_place].trial_ids.size() == 1 && gain.pairs == 0)
    interval = "(unconfirmed, since your settings ran only once)";
  return fmt::format("{:.2f}x {} than your command {}{}", 1 + gain.lead,
                     measures_speed(report) ? "faster" : "better", interval,
                     describe_saving(report));
}

std::string describe_scores(const Report& report) {
  const search::Standing* own = report.own();
  const search::Standing* winner = report.winner();
  if (own == nullptr || winner == nullptr || own == winner) return "";
  const std::optional<search::Margin>& gain = report.ranking.gain;
  const bool differs =
      gain && gain->pairs > 0 && own->score > 0 && winner->score > 0 &&
      std::abs(std::abs(std::log(winner->score / own->score)) - std::log1p(gain->lead)) > 0.01;
  const bool has_drifted = report.ranking.noise && report.ranking.noise->drift() > 0;
  return fmt::format("{} {} over {}, against {} with your settings over {}{}{}",
                     format_score(winner->score, winner->score_error), report.run.metric_name,
                     count_of(winner->trial_ids.size(), "trial"),
                     format_score(own->score, own->score_error), own->trial_ids.size(),
                     has_drifted ? ", both as at the end of the sweep" : "",
                     differs ? "; the gain rests on the runs that followed each other" : "");
}

std::string format_gain(const Report& report) {
  const std::optional<search::Margin>& gain = report.ranking.gain;
  return gain && report.winner() ? fmt::format("{:.2f}x", 1 + gain->lead) : "";
}

std::vector<SettingChange> winners_changes(const Report& report, bool only_restated) {
  if (!report.baseline_launch || report.best_launches.empty() || report.ranking.baseline_place == 0)
    return {};
  std::vector<SettingChange> changes =
      changes_between(report.run, *report.baseline_launch, report.best_launches.front());
  std::erase_if(changes, [&](const SettingChange& each) {
    return (each.before == each.after) != only_restated;
  });
  return changes;
}

std::string describe(const SettingChange& change) {
  return fmt::format("{} {} -> {}", change.name, change.before, change.after);
}

std::optional<Saving> time_saved(const Report& report) {
  const std::optional<search::Result> own = own_timed_result(report);
  const auto steps = own ? search::planned_steps_of(report.run.goal, *own) : std::nullopt;
  if (!steps) return std::nullopt;
  return Saving{*steps, *steps * *own->step_s * share_saved(*report.ranking.gain)};
}

std::optional<double> steps_to_pay_back(const Report& report) {
  const std::optional<search::Result> own = own_timed_result(report);
  if (!own || report.ranking.baseline_place == 0 || report.ranking.gain->lead <= 0 ||
      report.search_s <= 0)
    return std::nullopt;
  return std::ceil(report.search_s / (*own->step_s * share_saved(*report.ranking.gain)));
}

}  // namespace partune::tuner

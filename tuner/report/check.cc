#include "tuner/report/check.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "search/model/statistics.h"
#include "tuner/record/score_scale.h"
#include "tuner/report/comparison.h"
#include "tuner/report/device_caveats.h"
#include "tuner/report/wording.h"
#include "tuner/text/errors.h"

namespace partune::tuner {
namespace {

using search::Standing;

constexpr std::size_t kLeastCheckTrials = 2;
constexpr std::size_t kMostCheckTrials = 3;

// Null unless the command failed, and that was not put down to an accident and tried again.
const storage::Trial* failed_trial(const Report& today) {
  const auto found = std::ranges::find_if(today.trials, [](const storage::Trial& each) {
    return each.counts() && !Report::result_of(each).score;
  });
  if (found != today.trials.end()) return &*found;
  return today.own() ? nullptr : &today.trials.back();
}

// The share of its time that other processes may have taken even from the least disturbed trial.
double share_lost_to_load(const Report& today) {
  constexpr double kLeastShare = 0.05;  // less is part of the noise
  double share = 0.8;
  const ScoreScale scale(today.run, today.trials);
  for (const std::int64_t id : today.own()->trial_ids)
    share = std::min(share, scale.comparable(today.trial(id)).host_load.delay_share);
  return share >= kLeastShare ? share : 0;
}

// With the median as its score, since one disturbed trial must not decide.
Standing typical_of(const Report& today) {
  Standing own = *today.own();
  const ScoreScale scale(today.run, today.trials);
  std::vector<double> scores;
  scores.reserve(own.trial_ids.size());
  for (const std::int64_t id : own.trial_ids)
    scores.push_back(*scale.comparable(today.trial(id)).score);
  own.score = search::median(scores);
  return own;
}

std::string describe_runs(const Report& report, const Standing& standing) {
  return fmt::format(
      "{} {} over {}{}; {}", format_score(standing.score, standing.score_error),
      report.run.metric_name, count_of(standing.trial_ids.size(), "trial"),
      standing.peak_memory_mib ? ", " + format_memory(*standing.peak_memory_mib) : "",
      standing.config.summary());
}

// A check has no search, so the keys that describe one always differ.
Section changes_of_job(std::vector<Difference> differences) {
  std::erase_if(differences, [](const Difference& each) {
    return each.kind == "spec" ? !each.name.starts_with("model_cfg.")
                               : each.name == "search" || each.name.starts_with("require ");
  });
  return differences_section("What has changed", differences);
}

}  // namespace

Check::Check(const NamedReport& earlier, bool against_winner, double threshold)
    : earlier_(earlier),
      reference_(against_winner ? earlier.report.winner() : earlier.report.own()),
      reference_name_(against_winner ? "the winner" : "the baseline"),
      threshold_(threshold) {
  if (reference_ != nullptr) return;
  if (earlier.report.winner() == nullptr)
    throw InputError(earlier.name + " has no winner to check against; name a sweep that has one");
  throw InputError(earlier.name +
                   " has no score of your own settings. Name a sweep of `partune tune` that has "
                   "one, or pass --against winner");
}

void Check::require_metric(const std::string& name) const {
  if (name == earlier_.report.run.metric_name) return;
  throw InputError(
      fmt::format("{} has scores in {}, but this command would be measured in {}. Run `partune "
                  "tune` on it for a new baseline",
                  earlier_.name, earlier_.report.run.metric_name, name));
}

// The interval is a ratio's, so that a noisy baseline cannot excuse any loss, however large.
search::Margin Check::change_in(const Report& today) const {
  constexpr double kZ95 = 1.96;
  const Standing now = typical_of(today);
  search::Margin change = change_between(earlier_.report, *reference_, today, now);
  if (now.score <= 0 || reference_->score <= 0) return change;
  const double spread =
      std::exp(kZ95 * std::hypot(now.score_error.value_or(0) / now.score,
                                 reference_->score_error.value_or(0) / reference_->score));
  change.low = (1 + change.lead) / spread - 1;
  change.high = (1 + change.lead) * spread / (1 - share_lost_to_load(today)) - 1;
  change.tie = change.low <= 0 && change.high >= 0;
  return change;
}

bool Check::needs_another_trial(const Report& today) const {
  if (failed_trial(today) || today.run.metric_name != earlier_.report.run.metric_name) return false;
  const std::size_t count = today.own()->trial_ids.size();
  return count < kLeastCheckTrials ||
         (count < kMostCheckTrials && change_in(today).low < -threshold_);
}

std::string Check::describe_change(const search::Margin& change) const {
  return fmt::format("{:.2f}x as fast as {} ({:.2f} to {:.2f})", 1 + change.lead, reference_name_,
                     1 + *change.low, 1 + *change.high);
}

std::vector<Fact> Check::figures(const Report& today) const {
  std::vector<Fact> facts;
  if (const storage::Trial* failed = failed_trial(today)) {
    facts.push_back(
        {"Today", fmt::format("{}: {}", today.outcome_name(*failed), describe_result(*failed))});
    facts.push_back({"Logs", today.log_dir(*failed)});
  } else {
    facts.push_back({"Today", describe_runs(today, typical_of(today))});
  }
  facts.push_back({"Before", describe_runs(earlier_.report, *reference_)});
  for (std::string& line : device_caveats(today.trials))
    facts.push_back({"Warning", std::move(line)});
  return facts;
}

CheckResult Check::judge(const Report& today) const {
  const Contrast contrast = contrast_of(earlier_.report, today);
  CheckResult result{
      .outline = {.sections = {{.facts = figures(today)}, changes_of_job(contrast.differences)}}};
  Section& verdict = result.outline.sections.front();
  if (const storage::Trial* failed = failed_trial(today)) {
    verdict.title = Report::result_of(*failed).outcome == search::Outcome::kOom
                        ? "Failed: your command no longer fits in memory"
                        : "Failed: a trial of your command gave no score";
    return result;
  }
  if (!contrast.compares_scores) {
    verdict.title = "Failed: " + contrast.warnings.front();
    return result;
  }
  const search::Margin change = change_in(today);
  const bool is_beyond_threshold = change.lead < -threshold_;
  result.has_passed = change.tie || !is_beyond_threshold;
  verdict.title = fmt::format(
      "{}: your command is {}{}", result.has_passed ? "Passed" : "Failed", describe_change(change),
      change.tie        ? ", which is within the noise"
      : change.lead > 0 ? ""
                        : fmt::format(", which is {} the threshold of {:g}%",
                                      is_beyond_threshold ? "beyond" : "within", 100 * threshold_));
  if (const double share = share_lost_to_load(today); share > 0 && change.lead < 0) {
    verdict.facts.push_back(
        {"Load", fmt::format("other processes may have taken {:.0f}% of its time, and the interval "
                             "allows for that",
                             100 * share)});
  }
  if (change.tie && is_beyond_threshold) {
    verdict.facts.push_back(
        {"Warning",
         "the runs vary too much to tell whether this loss is real; measure on a quieter host"});
  }
  if (contrast.has_other_model)
    verdict.facts.push_back({"Warning", "it trains another model or sequence length than before"});
  for (const std::string& note : contrast.notes) verdict.facts.push_back({"Note", note});
  const Standing* winner = earlier_.report.winner();
  if (winner && winner != reference_ && winner->config.summary() == today.own()->config.summary()) {
    verdict.facts.push_back(
        {"Note", fmt::format("these are the settings of that sweep's winner, which scored {}. To "
                             "guard its gain too, pass --against winner",
                             format_number(winner->score))});
  }
  return result;
}

}  // namespace partune::tuner

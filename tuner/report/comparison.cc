#include "tuner/report/comparison.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "storage/records.h"
#include "tuner/record/code_version.h"
#include "tuner/record/provenance.h"
#include "tuner/record/score_scale.h"
#include "tuner/report/caveats.h"
#include "tuner/report/progress.h"
#include "tuner/report/sections.h"
#include "tuner/report/throughput.h"
#include "tuner/report/wording.h"
#include "tuner/spec/metric.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using search::Standing;
using storage::Run;

// Those of the command and its files, by their names.
storage::Facts settings_named(const Report& report, bool (*is_wanted)(const std::string&)) {
  static const RE2 setting(R"((?:^| )(?:--?([\w.-]+)[ =]|([\w.]+)=)([^\s-]\S*))");
  storage::Facts found;
  const std::string command = launcher::lookup(report.run.defining, "command").value_or("");
  re2::StringPiece rest(command);
  for (std::string flag, key, value; RE2::FindAndConsume(&rest, setting, &flag, &key, &value);)
    found[flag + key] = value;
  for (auto& [path, settings] : file_settings_of(report)) found.merge(settings);
  std::erase_if(found, [&](const auto& each) { return !is_wanted(each.first); });
  return found;
}

bool names_model(const std::string& setting) {
  static const RE2 name(
      R"((?:.*\.)?(?:(?:n|num)?[-_]?(?:hidden[-_])?layers?|hidden(?:[-_](?:size|dim))?|width|depth|d[-_]model|n[-_]embd|arch|model(?:[-_](?:name|size|name[-_]or[-_]path))?))");
  return RE2::FullMatch(setting, name);
}

// Of the user's own settings, since a worker counts only its part of a model that is split.
double counted_parameters(const Report& report) {
  const storage::Trial* own = report.baseline();
  if (own == nullptr || !own->result || !own->result->training.probed) return 0;
  const search::Config& config = own->config;
  const bool is_split = config.gpu_count() > config[search::Dim::kDp];
  return is_split ? 0 : own->result->training.probed->parameters;
}

// By the sizes that are known, and then by what the probe counted or else by the settings' names.
bool is_other_model(const Report& baseline, const Report& report) {
  using Shape = search::ModelShape;
  const Shape& a = baseline.run.model;
  const Shape& b = report.run.model;
  const auto differs = [&](int Shape::* size) {
    return a.*size > 0 && b.*size > 0 && a.*size != b.*size;
  };
  if (std::ranges::any_of(
          std::array{&Shape::num_layers, &Shape::hidden_size, &Shape::intermediate_size,
                     &Shape::vocab_size, &Shape::seq_length, &Shape::num_experts},
          differs))
    return true;
  constexpr double kOtherSize = 0.01;
  const double before = counted_parameters(baseline);
  const double after = counted_parameters(report);
  if (before > 0 && after > 0) return std::abs(after / before - 1) > kOtherSize;
  const storage::Facts now = settings_named(report, names_model);
  return std::ranges::any_of(settings_named(baseline, names_model), [&](const auto& setting) {
    return now.contains(setting.first) && now.at(setting.first) != setting.second;
  });
}

std::unordered_map<std::string, const Standing*> standings_by_identity(const Report& report) {
  std::unordered_map<std::string, const Standing*> index;
  for (const Standing& each : report.ranking.standings)
    index.emplace(each.config.identity(), &each);
  return index;
}

// The last failure of each candidate that has no score or failed on a repeat, whoever is to blame.
// A sweep that gives up sets its failures aside, and they are failures all the same.
std::vector<const storage::Trial*> last_failures(const Report& report) {
  std::unordered_set<std::string> seen;
  for (const Standing& each : report.ranking.standings) {
    if (!each.failed_on_repeat) seen.insert(each.config.identity());
  }
  std::vector<const storage::Trial*> failures;
  for (const storage::Trial& trial : std::views::reverse(report.trials)) {
    const search::Outcome outcome = Report::result_of(trial).outcome;
    if (outcome == search::Outcome::kOk || outcome == search::Outcome::kInterrupted ||
        trial.out_of_space)
      continue;
    if (seen.insert(trial.config.identity()).second) failures.push_back(&trial);
  }
  std::ranges::reverse(failures);
  return failures;
}

std::vector<Flip> find_flips(const Report& ran,
                             const std::vector<const storage::Trial*>& failures) {
  const auto standings = standings_by_identity(ran);
  std::vector<Flip> flips;
  for (const storage::Trial* trial : failures) {
    const auto twin = standings.find(trial->config.identity());
    if (twin == standings.end() || twin->second->failed_on_repeat) continue;
    flips.push_back(
        {trial->config, trial->result->outcome, trial->evidence.line, twin->second->score});
  }
  return flips;
}

// How many times the baseline's work a step does; nothing if that is unknown. For the probe's
// metric that is the work of a sample, and for any other that does not count steps it is 1.
std::optional<double> work_ratio(const Report& baseline, const Report& report) {
  if (report.run.metric_name == kProbeMetric) {
    return worth_in_samples(ScoreScale(report.run, report.trials).sample_tokens(),
                            ScoreScale(baseline.run, baseline.trials).sample_tokens());
  }
  if (!counts_steps(report.run.metric_name, report.run.goal.direction)) return 1;
  const ScoreScale::StepWork before = ScoreScale(baseline.run, baseline.trials).step_work();
  const ScoreScale::StepWork after = ScoreScale(report.run, report.trials).step_work();
  if (before.amount <= 0 || after.amount <= 0 || before.unit != after.unit) return std::nullopt;
  const double length_before = baseline.run.model.seq_length;
  const double length_after = report.run.model.seq_length;
  return after.amount / before.amount *
         (length_before > 0 && length_after > 0 ? length_after / length_before : 1);
}

std::vector<Match> find_matches(const Report& baseline, const Report& report) {
  const auto standings = standings_by_identity(baseline);
  std::vector<Match> matches;
  for (const Standing& each : report.ranking.standings) {
    const auto twin = standings.find(each.config.identity());
    if (twin == standings.end()) continue;
    matches.push_back({each.config, twin->second->score, each.score,
                       change_between(baseline, *twin->second, report, each),
                       twin->second->peak_memory_mib, each.peak_memory_mib});
  }
  std::ranges::stable_sort(matches, {}, [](const Match& match) { return match.change.lead; });
  return matches;
}

std::string metric_of(const Run& run) {
  return fmt::format("{} ({} is better)", run.metric_name,
                     run.goal.direction == search::Direction::kMaximize ? "higher" : "lower");
}

struct Objection {
  std::string verdict;
  std::string reason;
};

// Why the two sweeps' scores cannot be compared, if they cannot.
std::optional<Objection> find_objection(const Report& baseline, const Report& report,
                                        bool has_same_metric) {
  const Run& before = baseline.run;
  const Run& after = report.run;
  if (!has_same_metric) {
    return Objection{
        "another metric",
        fmt::format("its metric, {}, is not the baseline's {}, so no scores are compared{}",
                    metric_of(after), metric_of(before),
                    before.goal.direction == after.goal.direction
                        ? "; pass --same_metric if only the name differs"
                        : "")};
  }
  if (target_of(baseline).has_value() != target_of(report).has_value()) {
    return Objection{"another kind of sweep",
                     "dp_estimation measures single replicas and the other sweep whole jobs, so no "
                     "scores are compared"};
  }
  if (work_ratio(baseline, report)) return std::nullopt;
  const std::vector<std::string> changes = describe_changes(
      settings_named(baseline, names_work_of_step), settings_named(report, names_work_of_step));
  if (changes.empty()) return std::nullopt;
  return Objection{
      "steps may differ in work",
      fmt::format(
          "its steps may do other work than the baseline's ({}), so no scores are compared; "
          "tune both with a --metric that is a throughput, such as samples a second",
          join(changes, "; "))};
}

void compare_scores(const Report& baseline, const Report& report, Contrast& contrast) {
  contrast.matches = find_matches(baseline, report);
  contrast.has_other_model = is_other_model(baseline, report);
  if (contrast.has_other_model) {
    contrast.warnings.emplace_back(
        "it trains another model or sequence length, so a change of score is not only one of "
        "speed");
  }
  if (const double ratio = work_ratio(baseline, report).value_or(1); ratio != 1) {
    contrast.notes.push_back(
        fmt::format("its {} {:.3g} times the work of the baseline's, so the changes compare "
                    "throughput and not the scores as shown",
                    report.run.metric_name == kProbeMetric ? "samples are" : "steps do", ratio));
  }
  if (baseline.winner() == nullptr || report.winner() == nullptr) return;
  contrast.winner_change = change_between(baseline, *baseline.winner(), report, *report.winner());
  const double started_unix_s = report.trial(report.winner()->typical_trial_id).started_unix_s;
  if (report.run.started_unix_s > baseline.run.started_unix_s && !report.run.defining.empty() &&
      started_unix_s == baseline.trial(baseline.winner()->typical_trial_id).started_unix_s &&
      report.trials.size() == baseline.trials.size()) {
    contrast.warnings.emplace_back(
        "it reused the baseline's trials and measured nothing again; run it with --fresh");
  }
  const double growth =
      1.0 * report.winner()->config.gpu_count() / baseline.winner()->config.gpu_count();
  if (growth != 1 && !contrast.has_other_model && baseline.winner()->score > 0 &&
      report.winner()->score > 0) {
    contrast.scaling_efficiency = winners_work_rate(report) / winners_work_rate(baseline) / growth;
  }
}

void add_doubts(const std::string& subject, const Report& report, Contrast& contrast) {
  if (report.state == storage::kRunFailed) {
    contrast.warnings.push_back(subject + " gave up: " + report.run.ending_reason);
  } else if (!report.has_finished()) {
    contrast.warnings.push_back(
        subject + (report.state == kStillRunning ? " is still running" : " has not finished"));
  } else if (describe_early_stop(report)) {
    contrast.warnings.push_back(
        subject + " stopped early at a limit, so its winner may not be its best candidate");
  }
  if (report.run.notes.contains(kCodeNote))
    contrast.warnings.push_back(subject + " has old scores: " + report.run.notes.at(kCodeNote));
}

std::string why_no_winner(const Report& report) {
  if (!report.ranking.standings.empty()) return "none met the requirements";
  const std::vector<const storage::Trial*> failures = last_failures(report);
  const auto is_oom = [](const storage::Trial* trial) {
    return trial->result->outcome == search::Outcome::kOom;
  };
  if (!report.has_finished() && report.state != storage::kRunFailed) return "not finished";
  if (!failures.empty() && std::ranges::all_of(failures, is_oom)) return "all out of memory";
  return report.has_finished() ? "all failed" : "gave up";
}

std::string verdict_for(const Report& baseline, const Report& report, const Contrast& contrast) {
  if (report.winner() == nullptr) return "no winner: " + why_no_winner(report);
  if (baseline.winner() == nullptr) return "the baseline has no winner";
  return report.run.notes.contains(kCodeNote) ? "scores of older code"
                                              : contrast.verdict_on(*contrast.winner_change);
}

void compare_own_settings(const Report& baseline, const Report& report, Contrast& contrast) {
  const storage::Trial* trial = report.baseline();
  if (baseline.baseline() == nullptr || trial == nullptr) return;
  const search::Outcome outcome = Report::result_of(*trial).outcome;
  if (report.own() == nullptr) {
    contrast.own_newly_fails = baseline.own() && outcome != search::Outcome::kInterrupted;
    contrast.own_verdict = fmt::format("no score: {}", report.outcome_name(*trial));
  } else if (baseline.own() == nullptr) {
    contrast.own_verdict = "the baseline has no score";
  } else if (!contrast.compares_scores) {
    contrast.own_verdict = "not compared";
  } else {
    contrast.own_change = change_between(baseline, *baseline.own(), report, *report.own());
    contrast.own_verdict = contrast.verdict_on(*contrast.own_change);
  }
}

std::string fate_of_winner(const Report& baseline, const Report& report, const Contrast& contrast) {
  const Standing* old = baseline.winner();
  if (old == nullptr) return "";
  const std::string name = old->config.summary();
  const std::string identity = old->config.identity();
  for (const Flip& flip : contrast.newly_fail) {
    if (flip.config.identity() != identity) continue;
    return fmt::format(
        "{} now {}{}", name,
        flip.failure == search::Outcome::kOom ? "runs out of memory"
                                              : fmt::format("ends in {}", to_string(flip.failure)),
        old->peak_memory_mib ? "; it used " + format_memory(*old->peak_memory_mib) : "");
  }
  const auto standings = standings_by_identity(report);
  if (!standings.contains(identity)) return name + " was not measured again";
  const Standing& now = *standings.at(identity);
  std::string text =
      fmt::format("{} {}", name,
                  &now == report.winner() ? "still wins"
                  : now.is_safe()         ? "no longer wins"
                                          : "cannot win (" + join(remarks_on(now), ", ") + ")");
  if (contrast.compares_scores) {
    text += fmt::format("; its score went from {} to {} ({})", format_number(old->score),
                        format_number(now.score),
                        format_change(change_between(baseline, *old, report, now).lead));
  }
  if (old->peak_memory_mib && now.peak_memory_mib) {
    text += fmt::format("; its memory went from {} to {}", format_memory(*old->peak_memory_mib),
                        format_memory(*now.peak_memory_mib));
  }
  return text;
}

}  // namespace

// A correction for drift holds only within its sweep, so the scores count as they were measured.
search::Margin change_between(const Report& baseline, const Standing& before, const Report& report,
                              const Standing& after) {
  const search::Direction direction = report.run.goal.direction;
  const double ratio = work_ratio(baseline, report).value_or(1);
  const double factor = direction == search::Direction::kMaximize ? ratio : 1 / ratio;
  return search::margin_between(
      {.score = after.score * factor, .score_error = after.score_error.value_or(0) * factor},
      {.score = before.score, .score_error = before.score_error}, direction);
}

Contrast contrast_of(const Report& baseline, const Report& report, bool same_metric) {
  const Run& before = baseline.run;
  const Run& after = report.run;
  Contrast contrast{
      .has_same_metric = (same_metric || before.metric_name == after.metric_name) &&
                         before.goal.direction == after.goal.direction,
      .newly_fail = find_flips(baseline, last_failures(report)),
      .newly_fit = find_flips(report, failed_candidates(baseline.trials, baseline.ranking)),
      .differences = find_differences(baseline, report)};
  const std::optional<Objection> objection =
      find_objection(baseline, report, contrast.has_same_metric);
  contrast.compares_scores = !objection;
  if (objection) {
    contrast.warnings.push_back(objection->reason);
  } else {
    compare_scores(baseline, report, contrast);
  }
  compare_own_settings(baseline, report, contrast);
  contrast.old_winner = fate_of_winner(baseline, report, contrast);
  add_doubts("it", report, contrast);
  add_doubts("the baseline", baseline, contrast);
  contrast.verdict =
      objection && report.winner() ? objection->verdict : verdict_for(baseline, report, contrast);
  return contrast;
}

std::string Contrast::verdict_on(const search::Margin& change) const {
  if (has_other_model) return "another model";
  return change.tie ? "within noise" : change.lead > 0 ? "better" : "worse";
}

Comparison compare(std::vector<NamedReport> sweeps, bool same_metric) {
  Comparison comparison{std::move(sweeps)};
  for (std::size_t index = 1; index < comparison.sweeps.size(); ++index) {
    comparison.contrasts.push_back(
        contrast_of(comparison.sweeps[0].report, comparison.sweeps[index].report, same_metric));
  }
  return comparison;
}

std::vector<std::string> find_regressions(const Comparison& comparison, double fraction) {
  const NamedReport& baseline = comparison.sweeps.front();
  if (baseline.report.winner() == nullptr) {
    throw InputError(fmt::format(
        "--fail_on_regression: {} has no winner to hold the others against", baseline.name));
  }
  std::vector<std::string> regressions;
  for (std::size_t index = 0; index < comparison.contrasts.size(); ++index) {
    const Contrast& contrast = comparison.contrasts[index];
    const std::string& name = comparison.sweeps[index + 1].name;
    if (!contrast.compares_scores) {
      throw InputError(
          fmt::format("--fail_on_regression: {}: {}", name, contrast.warnings.front()));
    }
    if (const storage::Facts& notes = comparison.sweeps[index + 1].report.run.notes;
        notes.contains(kCodeNote)) {
      throw InputError(fmt::format("--fail_on_regression: {} cannot show a regression: {}", name,
                                   notes.at(kCodeNote)));
    }
    if (!contrast.winner_change) {
      regressions.push_back(fmt::format("{} has {}", name, contrast.verdict));
    } else if (contrast.winner_change->lead < -fraction) {
      regressions.push_back(fmt::format("the winner of {} is {} against that of {}", name,
                                        format_change(contrast.winner_change->lead),
                                        baseline.name));
    }
    if (contrast.own_newly_fails) {
      regressions.push_back(
          fmt::format("your own settings in {} have {}", name, contrast.own_verdict));
    } else if (contrast.own_change && contrast.own_change->lead < -fraction) {
      regressions.push_back(fmt::format("your own settings in {} are {} against those in {}", name,
                                        format_change(contrast.own_change->lead), baseline.name));
    }
  }
  return regressions;
}

}  // namespace partune::tuner

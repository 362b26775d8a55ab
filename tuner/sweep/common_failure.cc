#include "tuner/sweep/common_failure.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <unordered_set>

#include "tuner/invocation/invocation.h"
#include "tuner/invocation/names.h"
#include "tuner/spec/metric.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using search::Outcome;
using storage::Trial;

// The failure without what differs between any two trials: folder names, ranks, times, ports.
std::string signature(const Trial& trial) {
  if (trial.result->outcome == Outcome::kNoMetric) return "no_metric";
  std::string line = trial.evidence.line;
  const std::string& folder = trial.log_dir;
  for (auto at = line.find(folder); !folder.empty() && at != std::string::npos;
       at = line.find(folder, at)) {
    line.erase(at, folder.size());
  }
  std::erase_if(line, [](unsigned char letter) { return std::isdigit(letter); });
  return fmt::format("{} {} {}", to_string(trial.result->outcome), trial.result->cause.name(),
                     line);
}

// In doublings, so that the far end of a dimension counts for more than a neighbouring value.
double differences(const search::Config& one, const search::Config& other) {
  double count = 0;
  for (const search::Dimension& row : search::dimensions()) {
    const double ratio = static_cast<double>(one[row.dim]) / std::max(1, other[row.dim]);
    count += row.kind == search::DimKind::kCount ? std::abs(std::log2(ratio))
                                                 : one[row.dim] != other[row.dim];
  }
  for (const search::Setting& extra : one.extras()) count += extra.value != other.get(extra.name);
  return count;
}

std::string describe_failed_baseline(const Trial& trial, const std::string& why,
                                     std::span<const storage::Edit> edits) {
  Words edited;
  Words blamed;
  for (const auto& [reason, place, before, after] : edits) {
    if (before == after || place.form == Place::kVariable) continue;
    const std::string name = place.key.empty() ? place.name : place.key;
    edited.push_back(name);
    if (!after.empty() &&
        RE2::PartialMatch(why, "\\b" + option_pattern(without_dashes(name)) + "\\b"))
      blamed.push_back(name);
  }
  if (!blamed.empty()) {
    return fmt::format(
        "the job refused {}, which partune sets in trials:\n  {}\nThe logs are in {}. The preset "
        "may not fit this script. Name another with --framework, or pass --framework none and say "
        "what to try with --vary",
        join(blamed, ", "), why, trial.log_dir);
  }
  return fmt::format(
      "{}:\n  {}\nThe logs are in {}. {}Fix that and run the same command again, or pass "
      "--keep_going to try the other candidates",
      edited.empty() ? "your own command failed as a trial"
                     : "the trial of your own settings failed",
      why, trial.log_dir,
      edited.empty() ? ""
                     : fmt::format("It differed from your command in {}. ", join(edited, ", ")));
}

}  // namespace

std::vector<const Trial*> common_failures(const std::vector<Trial>& trials) {
  std::vector<const Trial*> failures;
  bool some_config_failed = false;
  for (const Trial& trial : trials) {
    if (!trial.counts() || !trial.result) continue;
    const Outcome outcome = trial.result->outcome;
    if (outcome == Outcome::kOk) return {};
    if (trial.is_imported()) continue;  // it says nothing about today's setup
    if (outcome == Outcome::kOom || outcome == Outcome::kInvalidConfig) {
      some_config_failed = true;
    } else if (failures.empty() || signature(trial) == signature(*failures.front())) {
      failures.push_back(&trial);
    } else {
      return {};
    }
  }
  // A trial that ran out of memory may have got past the others' error, but not past a metric
  // that is never printed.
  if (some_config_failed && !failures.empty() &&
      failures.front()->result->outcome != Outcome::kNoMetric) {
    return {};
  }
  return failures;
}

std::optional<search::Config> least_similar(std::span<const search::Config> candidates,
                                            std::span<const Trial* const> failures,
                                            const search::History& history) {
  std::unordered_set<std::string> tried;
  for (const search::Observation& trial : history) tried.insert(trial.config.identity());

  std::optional<search::Config> farthest;
  double greatest_distance = 0;
  for (const search::Config& candidate : candidates) {
    double distance = 0;
    for (const Trial* failure : failures) distance += differences(candidate, failure->config);
    if (distance > greatest_distance && !tried.contains(candidate.identity())) {
      farthest = candidate;
      greatest_distance = distance;
    }
  }
  return farthest;
}

std::string describe_common_failure(std::span<const Trial* const> failures,
                                    const std::string& metric_name,
                                    std::span<const std::string> metric_names_seen,
                                    const std::string& blamed_host) {
  const Trial& last = *failures.back();
  const std::string subject =
      failures.size() == 1 ? "the trial" : fmt::format("all {} trials", failures.size());
  if (last.result->outcome != Outcome::kNoMetric) {
    return fmt::format(
        "{} failed with the same {}, which does not seem to depend on the configuration:\n  {}\n"
        "{}The logs are in {}. Fix that and run the same command again, or pass --keep_going to "
        "try the other candidates",
        subject,
        last.result->outcome == Outcome::kError ? "error" : to_string(last.result->outcome),
        last.evidence.line.empty() ? last.result->cause.name() : last.evidence.line,
        blamed_host.empty() ? "" : fmt::format("That was on {}. ", blamed_host), last.log_dir);
  }
  if (last.evidence.has(storage::Flag::kNoMetricFile)) {
    return fmt::format(
        "{} ran without writing anything to the file that metric_cfg.file names. The logs are in "
        "{}. Correct that key, then run the same command again",
        subject, last.log_dir);
  }
  const bool timed_out = last.evidence.has(storage::Flag::kTimeLimit);
  const bool is_timed = metric_name == kClockMetric;
  return fmt::format(
      "{} ran without printing {}. {} The logs are in {}. {}{}, then run the same command again",
      subject,
      is_timed ? "lines that count its steps, such as \"step 12\""
               : fmt::format("the metric \"{}\"", metric_name),
      metric_names_seen.empty()
          ? "No other metric was seen either."
          : fmt::format("The names seen were: {}.", fmt::join(metric_names_seen, ", ")),
      last.log_dir,
      is_timed ? "Have it print such lines, or name a throughput or step time in metric_cfg.name "
                 "(--metric for `tune`)"
               : "Correct metric_cfg.name (--metric for `tune`) or give metric_cfg.regex",
      timed_out ? ", or raise max_time_per_task, which the trial reached" : "");
}

std::optional<std::string> reason_not_to_go_on(const Trial& trial, const std::vector<Trial>& trials,
                                               const storage::Run& run,
                                               std::span<const std::string> metric_names_seen,
                                               std::span<const storage::Edit> edits) {
  const search::Result& result = *trial.result;
  for (const search::Requirement& each : run.goal.requirements) {
    if (!result.score || each.worst_in(result)) continue;
    return fmt::format(
        "trial {} never logged {}, so nothing shows whether \"{}\" holds. The logs are in {}. "
        "Write the name exactly as the log prints it",
        trial.id, each.figure(), each.text(), trial.log_dir);
  }
  if (first_purpose(trial, trials) != search::Purpose::kBaseline) return std::nullopt;
  if (result.outcome == Outcome::kNoMetric)
    return describe_common_failure(std::array{&trial}, run.metric_name, metric_names_seen, "");
  const std::string& why = trial.evidence.line.empty() ? result.cause.name() : trial.evidence.line;
  if (result.cause == search::Cause::kSettingMismatch) {
    return fmt::format(
        "your own command runs with other settings than partune read from it:\n  {}\nCorrect "
        "\"baseline\" or model_cfg in {}",
        why, run.tuner_file);
  }
  // Another candidate may well fit where the user's own does not.
  if (result.outcome == Outcome::kOk || result.outcome == Outcome::kOom ||
      result.outcome == Outcome::kInterrupted)
    return std::nullopt;
  return describe_failed_baseline(trial, why, edits);
}

}  // namespace partune::tuner

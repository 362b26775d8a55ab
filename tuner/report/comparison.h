// Sweeps side by side, each held against the first.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tuner/report/differences.h"
#include "tuner/report/sources.h"

namespace partune::tuner {

// A change's lead is positive where the later sweep is the better, for the same work.
struct Match {
  search::Config config;
  double baseline_score = 0;
  double score = 0;
  search::Margin change;
  std::optional<double> baseline_memory_mib;
  std::optional<double> memory_mib;
};

// A configuration that ran in one sweep and failed in the other.
struct Flip {
  search::Config config;
  search::Outcome failure = search::Outcome::kError;
  std::string evidence;
  double score = 0;  // where it ran
};

struct Contrast {
  std::string verdict;  // "better", "worse", "within noise", or why it is none of these
  bool has_same_metric = false;
  bool compares_scores = false;  // if not, the first warning says why
  bool has_other_model = false;
  std::optional<search::Margin> winner_change;
  std::string own_verdict;  // on the user's own settings; empty unless both sweeps ran theirs
  std::optional<search::Margin> own_change;
  bool own_newly_fails = false;
  std::string old_winner;  // what became of the baseline's winner; empty without one
  std::optional<double> scaling_efficiency;  // where GPU counts differ: 1 is in proportion to them
  std::vector<Match> matches;                // the worst change first
  std::vector<Flip> newly_fail;
  std::vector<Flip> newly_fit;
  std::vector<Difference> differences;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;

  std::string verdict_on(const search::Margin& change) const;
};

struct Comparison {
  std::vector<NamedReport> sweeps;  // the baseline first
  std::vector<Contrast> contrasts;  // contrasts[i] is about sweeps[i + 1]
};

// From a candidate of one sweep to a candidate of another, for the same work.
search::Margin change_between(const Report& baseline, const search::Standing& before,
                              const Report& report, const search::Standing& after);

// With same_metric, metrics of different names are taken to be one.
Contrast contrast_of(const Report& baseline, const Report& report, bool same_metric = false);
Comparison compare(std::vector<NamedReport> sweeps, bool same_metric = false);

// A sentence for each sweep whose winner or own settings are worse than the baseline's by more than
// the fraction, or have no score. Throws InputError if that cannot be told.
std::vector<std::string> find_regressions(const Comparison& comparison, double fraction);

// The format is one of kReportFormats.
std::string render(const Comparison& comparison, const std::string& format);

}  // namespace partune::tuner

// Holds trials of today's command against an earlier sweep.
#pragma once

#include <string>

#include "tuner/report/sources.h"
#include "tuner/text/outline.h"

namespace partune::tuner {

struct CheckResult {
  bool has_passed = false;
  Outline outline;  // its first title is the verdict
};

class Check {
 public:
  static constexpr double kUsualThreshold = 0.05;

  // The sweep must outlive it. The threshold is the share of its speed that the command may lose.
  // Throws InputError if the sweep has no score to hold the command against.
  Check(const NamedReport& earlier, bool against_winner, double threshold);

  void require_metric(const std::string& name) const;  // throws InputError

  // `today` has only trials of the user's own settings, and one at least.
  bool needs_another_trial(const Report& today) const;
  CheckResult judge(const Report& today) const;

 private:
  search::Margin change_in(const Report& today) const;
  std::string describe_change(const search::Margin& change) const;
  std::vector<Fact> figures(const Report& today) const;

  const NamedReport& earlier_;
  const search::Standing* reference_;
  std::string reference_name_;
  double threshold_;
};

}  // namespace partune::tuner

// What is left of the user's limits on a sweep's trials and time.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>

#include "tuner/sweep/loop.h"

namespace partune::tuner {

// A user's limit that has been reached.
struct Limit {
  std::string key;
  std::string reason;
};

class Allowance {
 public:
  // The first three must outlive it. `runs` are those on record, whose time is spent.
  Allowance(const SweepState& state, const search::Problem& problem, const SweepRules& rules,
            std::span<const storage::Run> runs);

  double earlier_runs_s() const { return earlier_runs_s_; }
  std::optional<std::pair<double, Limit>> time_limit() const;  // the tighter of the two
  double seconds_left() const;
  bool expects_rehearsal() const;
  search::Budget budget() const;  // of the search, which leaves time for its winner's rehearsal
  double expected_duration_s(const search::Config& config) const;
  std::optional<Limit> reached_limit(const search::Config& next) const;
  bool lacked_time() const;

 private:
  double spent_s() const;

  const SweepState& state_;
  const search::Problem& problem_;
  const SweepRules& rules_;
  double earlier_runs_s_ = 0;
};

}  // namespace partune::tuner

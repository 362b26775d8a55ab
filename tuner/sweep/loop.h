// The loop: ask the strategy, run the trial, record the verdict.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "storage/records.h"
#include "storage/writer.h"
#include "tuner/record/scoreboard.h"
#include "tuner/run/runner.h"
#include "tuner/spec/spec.h"
#include "tuner/text/mask.h"

namespace partune::tuner {

struct SweepState : Scoreboard {
  std::int64_t pruned_count = 0;                 // by the strategy, in this run
  std::optional<double> estimated_seconds_left;  // as of the last start or end of a trial
};

class SweepListener {
 public:
  virtual ~SweepListener() = default;
  virtual void trial_started(const SweepState& /*state*/, const storage::Trial& /*trial*/) {}
  virtual void trial_ended(const SweepState& /*state*/, const storage::Trial& /*trial*/) {}
  virtual void pruned(std::span<const search::RuledOut> /*candidates*/) {}
  virtual void waiting(const SweepState& /*state*/) {}  // about twice a second during trials
};

using SweepListeners = std::vector<SweepListener*>;

inline constexpr std::string_view kReplanning = "the sweep is being planned anew";

struct SweepRules {
  Limits limits;
  // Give up when the first trials all fail alike. A recording's failures say too little for that.
  bool stop_on_common_failure = true;
  Mask mask;  // of the values that the record must not hold
  bool may_rehearse = false;
  // Before a trial is recorded, with whether it had the user's own settings.
  std::function<void(storage::Trial&, const Verdict&, bool)> study;
  // Asked until a trial has a score. If it says so, the run ends as kReplanning.
  std::function<bool(const storage::Trial&)> overturns;
  // If it is set, nothing is searched, and the user's own settings run again while it says so.
  std::function<bool()> repeats_baseline;
};

// Carries on from whatever the store holds, until the strategy, a limit or the runner ends the
// search. `run` has been given to store.begin_run(); it comes back with its ending.
SweepState run_loop(const search::Problem& problem, const SweepRules& rules, TrialRunner& runner,
                    storage::Writer& store, const storage::Run& run,
                    const SweepListeners& listeners = {});

}  // namespace partune::tuner

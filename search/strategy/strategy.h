// The contract between the sweep loop and a way of searching.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "search/space/config.h"
#include "search/space/knob.h"
#include "search/space/pattern.h"
#include "search/space/workload.h"
#include "search/strategy/history.h"
#include "search/strategy/requirement.h"

namespace partune::search {

// What makes one result better than another.
struct Goal {
  Direction direction = Direction::kMaximize;
  // The winner's peak must lie strictly below this: max_mem_usage - buffer.
  std::optional<double> memory_limit_mib;
  std::optional<double> device_memory_mib;  // which growing memory must not fill
  // The length of the real training, in steps or as time.
  std::optional<std::int64_t> planned_steps;
  std::optional<double> planned_seconds;
  bool checks_loss = true;
  std::vector<Requirement> requirements;
  std::vector<std::string> allowed;  // kinds of TrainingChange, and dimensions that may make any
};

// The steps of the real training, if the user or the probe tells them.
std::optional<std::int64_t> planned_steps_of(const Goal& goal, const Result& result);

// How long the real training would take at a trial's speed, if anything tells.
std::optional<double> planned_training_s(const Goal& goal, const Result& result);

// A finished sweep of a related job, to learn from.
struct PastSweep {
  ModelShape model;
  Hardware hardware;
  Direction direction = Direction::kMaximize;
  History history;
};

// A dimension outside the table whose values are known to run from fastest to slowest.
struct OrderedDimension {
  std::string name;
  std::vector<Value> fastest_first;
};

struct SearchOptions {
  std::string algorithm = "guided";
  std::uint64_t seed = 0;
  std::vector<Pattern> schedule_prior;

  // grid
  bool need_baseline = false;
  std::vector<OrderedDimension> ordered_dimensions;  // custom ones with "prune": true
  std::vector<std::string> refined_operators;        // extras that count layers not recomputed

  // guided
  double tolerance = 0.02;   // a gain smaller than this is not worth a trial
  bool stop_rule = true;     // false: go on until the candidates run out
  bool must_pay_off = true;  // no trial may cost more than it is expected to save of the training
  double planned_runs = 1;   // of that training

  bool finds_knobs = false;     // needs a baseline
  std::optional<bool> run_off;  // unless said, only under guided

  bool has_run_off() const { return run_off.value_or(algorithm == "guided"); }
};

struct Problem {
  // In the order of the nested loops, before schedule_prior and need_baseline.
  std::vector<Config> candidates;
  // Removed only by heuristic rules that the user did not ask for; guided may still propose them.
  std::vector<Config> long_shots;
  ModelShape model;
  Hardware hardware;
  Goal goal;
  SearchOptions options;
  std::vector<PastSweep> warm_starts;
  std::optional<Config> baseline;  // the user's own settings; one of the candidates, and run first
  std::vector<Knob> knobs;  // unlike the rest, they may be filled in once the baseline has run
};

// What is left of the user's limits. The loop enforces them; a strategy may plan for them.
struct Budget {
  std::optional<std::int64_t> trials;
  std::optional<double> seconds;
  double spent_s = 0;
};

struct Prediction {
  std::optional<double> score;
  std::optional<double> memory_mib;
  std::optional<double> fit_probability;
};

struct Decision {
  enum class Action { kRun, kWait, kStop };  // kWait: until a running trial ends
  Action action = Action::kStop;
  Config config;                       // with kRun
  Purpose purpose = Purpose::kSearch;  // with kRun
  Prediction prediction;               // with kRun, from strategies that predict
  std::string reason;                  // why this candidate, or why the search is over
  double expected_saving = 0;          // of the trial, as a share of the leader's time
  // Newly ruled out. With kStop this may explain every candidate that was not tried.
  std::vector<RuledOut> ruled_out;
  std::int64_t trials_left = 0;  // an estimate that includes this one, for the progress bar
};

// Decisions depend only on the problem, the history and the budget, so a new instance given an old
// history carries on where the old one stopped. An instance may cache: between calls the history
// only gains trials, gains results, or has a running trial replaced by its retry.
class Strategy {
 public:
  virtual ~Strategy() = default;
  virtual Decision next(const History& history, const Budget& budget) = 0;
};

std::span<const std::string_view> strategy_names();

// The strategy that problem.options.algorithm names. The problem must outlive it. Throws
// std::invalid_argument for an unknown name.
std::unique_ptr<Strategy> make_strategy(const Problem& problem);

}  // namespace partune::search

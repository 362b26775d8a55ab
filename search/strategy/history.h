// What trials have shown so far. Everything here was measured; predictions live elsewhere.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "search/space/config.h"
#include "search/strategy/cause.h"
#include "search/strategy/training.h"

namespace partune::search {

enum class Outcome {
  kOk,
  kOom,
  kInvalidConfig,
  kCommError,
  kNan,
  kHang,
  kNoMetric,
  kError,
  kInterrupted,
};
std::string_view to_string(Outcome outcome);
std::optional<Outcome> parse_outcome(std::string_view name);

// kBaseline is the first run of the user's own settings.
enum class Purpose { kSearch, kRetry, kRunOff, kVerify, kBaseline, kRehearsal };
std::string_view to_string(Purpose purpose);
std::optional<Purpose> parse_purpose(std::string_view name);

enum class Direction { kMaximize, kMinimize };

inline bool is_better(Direction direction, double score, double other) {
  return direction == Direction::kMaximize ? score > other : score < other;
}

struct Range {
  double low = 0;
  double high = 0;
};

// What other processes did to a trial's hosts while it took its steps; the worst of its nodes.
struct HostLoad {
  double other_cores = 0;  // that they kept busy, of those that the trial may use
  double delay_share = 0;  // of the steps' time, that they may have kept it waiting for a core
};

struct Result {
  Outcome outcome = Outcome::kError;
  Cause cause;
  std::optional<double> score;        // only with kOk
  std::optional<double> score_error;  // its standard error
  std::optional<double> peak_memory_mib;
  bool memory_of_first_stage = false;  // the peak covers only the first pipeline stage
  bool memory_growing = false;         // it was still rising at the end
  bool device_oom = false;       // the workers' own device ran out, undisturbed: a bound on memory
  std::optional<double> step_s;  // typical time of one step
  std::optional<double> startup_s;  // from launch to the first step
  double duration_s = 0;

  // What the score rests on, in lines that gave the metric.
  std::int64_t steps = 0;  // warm-up included; 0 if unknown
  std::int64_t warm_up_steps = 0;
  double warm_up_depth = 1;       // how many times slower its typical step was
  std::int64_t stall_period = 0;  // from one recurring slow step to the next; 0 without any
  bool cut_short = false;         // stopped as soon as its score seemed clear
  bool had_neighbours = false;    // other trials of the sweep ran at the same time
  HostLoad host_load;
  // The time of a step, with the score's as 1. A point stands for the steps since the one before.
  Curve step_costs;

  std::int64_t total_steps = 0;       // as its log announced them; 0 if it did not
  bool counts_micro_batches = false;  // the log shows that its steps are micro batches
  std::optional<double> memory_growth_mib_per_step;  // if it rose steadily to the end
  Curve loss;
  std::map<std::string, Range> figures;  // those that requirements name, after the warm-up
  Training training;

  void add_figure(const std::string& name, const Curve& values);  // of which there is one at least
};

struct Observation {
  std::int64_t trial_id = 0;
  Config config;
  Purpose purpose = Purpose::kSearch;
  std::optional<Result> result;  // nothing while the trial runs
  // The latest of this candidate's, on its first success. Rehearsals are no part of the history.
  std::shared_ptr<const Result> rehearsal;
};

// In order of starting. Trials that were set aside, to be run again, are not part of it.
using History = std::vector<Observation>;

// Finds a candidate's trial in a history that grows from call to call, without going through it.
class TrialIndex {
 public:
  void update(const History& history);  // which must outlive the calls to find()
  const Observation* find(const std::string& identity) const;  // the first; null if untried

 private:
  const History* history_ = nullptr;
  std::unordered_map<std::string, std::int64_t> trial_ids_;
  std::int64_t last_id_ = -1;
};

// One reading of the metric.
struct Sample {
  std::optional<std::int64_t> step;
  int rank = 0;
  double value = 0;      // as printed
  double elapsed_s = 0;  // since the trial's launch
  bool steady = false;   // counted in the score
};

}  // namespace partune::search

// The lines that configs/python/partune_probe.py writes in a trial's workers, as steps of the job.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "search/strategy/training.h"

namespace partune::tuner {

class ProbeReader {
 public:
  using Figures = std::map<std::string, double, std::less<>>;

  // Of all the workers together.
  struct Step {
    std::int64_t number = 0;
    double samples_per_s = 0;  // 0 if it was not seen what the step worked through
    bool spans_pause = false;  // for an evaluation, or for a loader's workers to start
    double reserved_mib = 0;   // of the fullest device; 0 on CPUs
    double allocated_mib = 0;
  };

  // A model may be split among so many workers, of which only the first is sure to see its data.
  explicit ProbeReader(int workers_per_replica) : workers_per_replica_(workers_per_replica) {}

  // Returns the step that the line completes. One that is not the probe's is ignored.
  std::optional<Step> read(std::string_view line);

  double fact(std::string_view name) const;                          // 0 if it was not reported
  bool has(std::string_view name) const { return fact(name) != 0; }  // on any worker
  std::int64_t steps() const { return last_step_; }
  double passes_per_step() const { return counted_ > 0 ? totals_.at("passes") / counted_ : 1; }
  double planned_steps() const { return has("planned_steps") ? facts_.at("planned_steps") : 0; }
  const std::string& error() const { return error_; }  // after which it stepped aside

  const std::vector<search::DeclaredOption>& options() const { return options_; }
  const search::Origins& origins() const { return origins_; }
  std::optional<search::Probed> summary() const;  // nothing unless it counted samples

 private:
  Step combine(std::int64_t number, const std::map<int, Figures>& by_rank);
  void extend_curves(std::int64_t number, const Figures& whole);

  int workers_per_replica_;
  int workers_ = 1;
  std::set<int> training_ranks_;
  std::map<std::int64_t, std::map<int, Figures>> incomplete_;
  std::int64_t last_step_ = 0;
  Figures facts_;
  std::map<std::string, std::string> types_;
  Figures totals_;
  std::int64_t counted_ = 0;
  double uncounted_s_ = 0;  // of the steps without samples since the last one with any
  search::Probed probed_;
  std::vector<double> communication_shares_;
  std::vector<double> optimizer_shares_;
  std::vector<double> pass_counts_;
  std::vector<double> batch_counts_;
  std::vector<double> widths_;  // of the first worker's first micro batches
  std::vector<search::DeclaredOption> options_;
  search::Origins origins_;
  std::string error_;
};

}  // namespace partune::tuner

// The step-time formulas, corrected by scores. A cost is the logarithm of a score, signed so that
// less is better; for any measure of speed it is the logarithm of the time per sample, plus a
// constant.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "search/model/features.h"
#include "search/model/residual.h"
#include "search/model/sampler.h"

namespace partune::search {

struct TimeEvidence {
  std::int64_t trial_id = 0;
  const Profile* profile = nullptr;
  double cost = 0;
  double noise = 0;     // the cost's standard error
  double pressure = 0;  // see MemoryHypothesis
  std::optional<double> step_s;
};

// One way in which the job might spend its time.
struct TimeHypothesis {
  // Up to a constant, and before the residual.
  double cost(const Profile& profile, double pressure) const;

  TimeRates rates;
  std::vector<double> knob_effects;  // for the last features
  double pressure_cost = 0;
  double pass_samples = 0;  // what a pass costs however small, in samples, beyond the formulas
  double relevance = 1;     // of speed to the metric
  double trust = 0;         // in the errors that related sweeps found
  double error_scale = 1;   // multiplies the residual process's spreads

  // Set by TimeModel::hypotheses.
  double offset = 0;
  std::vector<double> surprises;
  std::vector<double> expected_costs;  // of each trial, judging by the better ones
};

class TimeModel {
 public:
  // The job and the features must outlive the model. The rates are sought around `usual_rates`, or
  // else around the job's nominal ones.
  TimeModel(const Job& job, const Features& features, std::vector<TimeEvidence> evidence,
            const std::optional<TimeRates>& usual_rates = std::nullopt);

  std::size_t unknown_count() const;
  std::vector<Unknowns> fit(const Prior& prior, std::uint64_t seed) const;
  std::vector<TimeHypothesis> hypotheses(std::span<const Unknowns> draws) const;

  // Both in the order of each hypothesis's surprises.
  const ResidualProcess& residuals() const { return residuals_; }
  std::span<const TimeEvidence> evidence() const { return evidence_; }

 private:
  // Returns how many unknowns it read; without any it reads zeros.
  std::size_t interpret(std::span<const double> unknowns, TimeHypothesis& hypothesis) const;

  // Sets the offset and the surprises, and returns the log likelihood.
  double confront(TimeHypothesis& hypothesis) const;

  const Job& job_;
  const Features& features_;
  TimeRates usual_rates_;
  std::vector<TimeEvidence> evidence_;
  bool metric_is_speed_;
  ResidualProcess residuals_;
};

}  // namespace partune::search

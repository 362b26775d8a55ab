// Makes the scores of one sweep comparable where its trials differ in batch or size. The record
// keeps them as measured.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "search/strategy/ranking.h"
#include "storage/records.h"

namespace partune::tuner {

// Stands for a run's step unit where there is reason to doubt that a step is the global batch.
inline constexpr std::string_view kUnknownStepUnit = "unknown";

// A time or rate of steps is scaled to the run's batch. Under dp_estimation, whose trials differ
// in size but give each GPU the same work, a rate of all the GPUs together is taken per GPU.
class ScoreScale {
 public:
  // Both must outlive it.
  ScoreScale(const storage::Run& run, const std::vector<storage::Trial>& trials);

  double factor(const storage::Trial& trial) const;  // from measured to comparable

  // The work of the step that comparable scores stand for, if the metric counts steps.
  struct StepWork {
    std::string unit;   // the custom dimension that measures it; empty for samples
    double amount = 0;  // 0 if it is unknown
  };
  StepWork step_work() const;

  // Of the samples that the probe's scores count; 0 if that is unknown.
  double sample_tokens() const { return reference_tokens_; }

  // Whether one step of the metric is a micro batch on each replica, and not the global batch.
  bool counts_micro_batches() const { return counts_micro_batches_; }

  search::Result comparable(const storage::Trial& trial) const;  // which must have a result
  bool is_fixed() const;  // whether all trials share the global batch and the size

  search::History history() const;  // storage::history_of(), with comparable scores

  // Of that history. The trials that only measure sharding_overlap do not compete.
  search::Ranking rank(const search::History& history, const search::Goal& goal) const;

  search::Ranking as_measured(search::Ranking ranking) const;  // in the same order

  std::optional<std::string> note() const;  // for people, if any score was scaled

 private:
  enum class Basis { kAsMeasured, kBatch, kGpus };

  double load(const storage::Trial& trial) const;

  const storage::Run& run_;
  const std::vector<storage::Trial>& trials_;
  const bool sizes_vary_;
  bool counts_micro_batches_ = false;
  Basis basis_ = Basis::kAsMeasured;
  double reference_load_ = 0;
  double reference_tokens_ = 0;  // in a sample
};

// How many of the reference's samples one of that length is worth; 1 if either length is unknown.
double worth_in_samples(double tokens, double reference_tokens);

// For a sweep that cannot tell from its input or its logs what a step is, and compares step times:
// why its ranking cannot be trusted, with the remedy. `is_certain` if the trials bear that out.
struct UnlikeWork {
  std::string message;
  bool is_certain = false;
};
std::optional<UnlikeWork> find_unlike_work(const storage::Run& run,
                                           const std::vector<storage::Trial>& trials);

}  // namespace partune::tuner

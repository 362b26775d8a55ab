// A history, in the terms of the models.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "search/model/failures.h"
#include "search/model/memory_fit.h"
#include "search/model/time_fit.h"
#include "search/strategy/ranking.h"

namespace partune::search {

// Between scores, in any unit and direction, and the costs of time_fit.h.
class CostScale {
 public:
  CostScale(const Ranking& ranking, Direction direction);

  double cost(double score) const;
  double score(double cost) const;
  double noise(double score, double error) const;

 private:
  double sign_;
  std::optional<double> unit_;  // for a metric that is not always positive, and so has no logarithm
};

// Not copyable, since the lists point into `profiles`.
struct ModelEvidence {
  ModelEvidence(const History& history, const Goal& goal,
                const std::function<Profile(const Config&)>& profile_of);
  ModelEvidence(const ModelEvidence&) = delete;
  ModelEvidence& operator=(const ModelEvidence&) = delete;

  // The time evidence, with the memory pressure that these hypotheses see in each trial.
  std::vector<TimeEvidence> timings_under(std::span<const MemoryHypothesis> hypotheses) const;

  Ranking ranking;
  CostScale scale;
  std::optional<double> best_cost;  // of a candidate that may win
  double startup_share;             // of a trial's time, which is spent even if it fails at once
  bool is_probed = false;           // so it is a real training, in PyTorch or Paddle
  std::deque<Profile> profiles;
  std::vector<TimeEvidence> timings;
  std::vector<MemoryEvidence> memory;
  std::vector<Traits> successes;
  std::vector<Traits> failures;
  std::vector<const Profile*> running;
};

}  // namespace partune::search

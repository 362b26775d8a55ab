// What the models expect of candidates, given the trials so far.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "search/model/failures.h"
#include "search/model/features.h"
#include "search/model/sampler.h"
#include "search/strategy/strategy.h"

namespace partune::search {

struct Outlook {
  std::size_t candidate = 0;

  // The expected improvement on the best, as a fraction, counting a failure as none. While there is
  // no best, it is the expected closeness to the best that is possible.
  double gain = 0;
  double chance_to_win = 0;  // that it runs and beats the best by more than the tolerance
  double chance_to_fit = 0;
  double chance_to_work = 0;  // that nothing but memory stops it

  std::optional<double> score;  // once some trial has shown the metric's unit
  double peak_memory_mib = 0;
  double first_stage_memory_mib = 0;
};

struct Forecast {
  std::vector<Outlook> outlooks;  // the greatest gain first
  double chance_of_better = 0;    // that some one of them wins, though it may be unclear which

  // Trials that were expected to rival the best and came out far slower, perhaps by accident.
  std::vector<std::int64_t> disappointments;
};

class Forecaster {
 public:
  // Learns from the problem's warm starts. The problem must outlive the forecaster.
  explicit Forecaster(const Problem& problem);

  // The problem's candidates, then its reprieved ones.
  std::span<const Config* const> candidates() const { return candidates_; }

  // For the candidates with these indices, the greatest gain first. Of very many, only the
  // promising get the full precision.
  Forecast forecast(const History& history, std::span<const std::size_t> wanted) const;

 private:
  void learn_from(const PastSweep& past);
  Profile profile_of(const Job& job, const Config& config) const;

  const Problem& problem_;
  std::vector<const Config*> candidates_;
  Job job_;
  Features features_;
  std::vector<Profile> profiles_;
  std::vector<Traits> traits_;
  Config typical_;
  std::optional<Prior> memory_prior_;  // after the warm starts
  std::optional<Prior> time_prior_;
  std::vector<std::function<double(const Profile&)>> past_errors_;
};

}  // namespace partune::search

// What the models expect of candidates, given the trials so far.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "search/strategy/scenarios.h"

namespace partune::search {

struct Forecast {
  std::vector<Outlook> outlooks;  // the highest priority first
  double chance_of_better = 0;    // that some one of them wins, though it may be unclear which

  // Trials that were expected to rival the best and came out far slower, perhaps by accident.
  std::vector<std::int64_t> disappointments;
};

class Forecaster {
 public:
  // Learns from the problem's warm starts. The problem must outlive the forecaster, which cannot be
  // copied.
  explicit Forecaster(const Problem& problem, Priors priors = {});
  Forecaster(const Forecaster&) = delete;
  Forecaster& operator=(const Forecaster&) = delete;

  // The problem's candidates, then its long shots.
  std::span<const Config* const> candidates() const { return candidates_; }

  void heed_padding(const Curve& widths);  // see Probed

  // For the candidates with these indices. Of very many, only the promising get full precision.
  Forecast forecast(const History& history, std::span<const std::size_t> wanted) const;

 private:
  void learn_from(const PastSweep& past);
  void make_profiles();
  Profile profile_of(const Job& job, const Config& config) const;

  const Problem& problem_;
  std::vector<const Config*> candidates_;
  Job job_;
  Features features_;
  Config typical_;
  Priors priors_;
  std::vector<std::function<double(const Profile&)>> past_errors_;  // of the time formula
  std::vector<Profile> profiles_;
  std::vector<Traits> traits_;
};

}  // namespace partune::search

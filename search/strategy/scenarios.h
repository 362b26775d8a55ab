// Judges candidates by averaging over possible scenarios. A scenario is one memory hypothesis, one
// time hypothesis, and an imagined result for every trial that is still running.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "search/model/random_numbers.h"
#include "search/strategy/fits.h"

namespace partune::search {

struct Outlook {
  std::size_t candidate = 0;
  double chance_to_work = 0;  // that nothing but memory stops it, and it meets the requirements

  double priority = 0;  // the next trial is the one with the highest
  double chance_to_fit = 0;
  double chance_to_win = 0;    // that it runs, and beats the best by more than the tolerance
  double expected_saving = 0;  // as a share of the best one's time; a failure saves nothing

  std::optional<double> score;  // once some trial has shown the metric's unit
  double peak_memory_mib = 0;
  double first_stage_memory_mib = 0;
  double trial_cost = 1;  // the time that its trial is expected to take, relative to the best's

  double chance_per_cost() const { return chance_to_win / trial_cost; }
};

class Scenarios {
 public:
  enum class Precision { kRough, kFull };

  // The arguments must outlive the scenarios.
  Scenarios(const Problem& problem, const ModelEvidence& evidence, const Fits& fits);

  // Fills in outlooks whose `candidate`, an index of `profiles`, and `chance_to_work` are set.
  // Returns the chance that one of them wins, though it may be unclear which.
  double assess(std::span<Outlook> outlooks, std::span<const Profile> profiles,
                Precision precision) const;

 private:
  struct Scenario {
    const MemoryHypothesis* memory;
    TimeHypothesis time;
    std::optional<double> best_cost;
  };
  struct Guess;  // about one candidate, in one scenario
  struct Tally;  // of one scenario, over the candidates

  Guess guess_in(const Scenario& scenario, const Profile& profile,
                 const ResidualProcess::Projection& error) const;
  void imagine_result(const Profile& profile, RandomNumbers& random);
  void average(std::span<const Guess> guesses, std::span<Tally> tallies, Outlook& outlook) const;

  const Problem& problem_;
  const ModelEvidence& evidence_;
  ResidualProcess residuals_;
  double faith_in_fitting_;  // the power of a chance of fitting that counts
  std::vector<Scenario> scenarios_;
};

}  // namespace partune::search

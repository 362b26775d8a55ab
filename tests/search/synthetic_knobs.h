// Jobs with many knobs of which few matter, searched by the strategy that ships.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

#include "search/strategy/ranking.h"

namespace partune::search {

struct KnobSweep {
  explicit KnobSweep(std::vector<Knob> knobs) {
    problem.options.finds_knobs = true;
    problem.baseline = problem.candidates.emplace_back();
    problem.knobs = std::move(knobs);
  }

  // To the end of the search, or to the limit. A speed of 0 is a lack of memory, and -1 an error.
  void run(const std::function<double(const Config&)>& speed_of, std::int64_t limit = 100) {
    const std::unique_ptr<Strategy> strategy = make_strategy(problem);
    Decision next{Decision::Action::kRun, *problem.baseline, Purpose::kBaseline};
    while (next.action == Decision::Action::kRun && std::ssize(history) < limit) {
      const double speed = speed_of(next.config);
      Result result{.outcome = speed < 0 ? Outcome::kError : Outcome::kOom,
                    .device_oom = speed == 0};
      if (speed > 0)
        result = {.outcome = Outcome::kOk, .score = speed, .training = training_of(next.config)};
      history.push_back({std::ssize(history) + 1, next.config, next.purpose, result});
      next = strategy->next(history, {limit - std::ssize(history)});
    }
  }

  Config winner() const { return rank_candidates(history, problem.goal).standings.at(0).config; }

  Problem problem;
  std::function<Training(const Config&)> training_of = [](const Config&) { return Training(); };
  History history;
};

inline std::vector<Knob> switches(int count) {
  std::vector<Knob> knobs;
  knobs.reserve(count);
  for (int at = 0; at < count; ++at) knobs.push_back({"k" + std::to_string(at), {false, true}});
  return knobs;
}

// Twelve switches, of which three change the speed by 5% to 40%, each for the worse one time in
// three. In every other job a fourth breaks it.
class SyntheticKnobs {
 public:
  explicit SyntheticKnobs(unsigned seed) : engine_(seed), factors_(12, 1.0) {
    for (int at = 0; at < 3; ++at) {
      const double factor = std::uniform_real_distribution(1.05, 1.4)(engine_);
      factors_[at] = engine_() % 3 == 0 ? 1 / factor : factor;
    }
    if (seed % 2 == 1) factors_[3] = 0;
    std::ranges::shuffle(factors_, engine_);
  }

  double speed(const Config& config) const {
    double speed = 1;
    for (const Setting& each : config.extras()) speed *= factors_[std::stoi(each.name.substr(1))];
    return speed > 0 ? speed : -1;
  }
  double measured(const Config& config, double noise) {
    return speed(config) * std::exp(std::normal_distribution(0.0, noise)(engine_));
  }
  double share_of_best(const Config& config) const {
    double share = speed(config);
    for (const double factor : factors_) share /= std::max(1.0, factor);
    return share;
  }

 private:
  std::mt19937 engine_;
  std::vector<double> factors_;
};

}  // namespace partune::search

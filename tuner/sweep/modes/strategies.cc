#include "tuner/sweep/modes/strategies.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "search/strategy/grid.h"
#include "tuner/spec/replicas.h"

namespace partune::tuner {
namespace {

using search::Config;
using search::Decision;
using search::Outcome;
using Action = Decision::Action;
using Tried = std::unordered_map<std::string, const search::Observation*>;

Tried by_identity(const search::History& history) {
  Tried tried;
  for (const search::Observation& trial : history) tried[trial.config.identity()] = &trial;
  return tried;
}

// Climbs one rung at a time, until one fails.
class Ladder : public search::Strategy {
 public:
  explicit Ladder(const search::Problem& problem) : rungs_(problem.candidates) {}

  Decision next(const search::History& history, const search::Budget& /*budget*/) override {
    const Tried tried = by_identity(history);
    for (auto rung = rungs_.begin(); rung != rungs_.end(); ++rung) {
      const auto found = tried.find(rung->identity());
      if (found == tried.end()) {
        return {.action = Action::kRun,
                .config = *rung,
                .reason = "the next larger batch",
                .trials_left = rungs_.end() - rung};
      }
      const std::optional<search::Result>& result = found->second->result;
      if (!result) return {.action = Action::kWait};
      if (result->outcome == Outcome::kOk) continue;

      Decision stop{.reason =
                        fmt::format("{} ended in {}", rung->summary(), to_string(result->outcome))};
      while (++rung != rungs_.end()) stop.ruled_out.push_back({*rung, "larger_batch", stop.reason});
      return stop;
    }
    return {.reason = "the largest batch worked"};
  }

 private:
  const std::vector<Config>& rungs_;
};

// A grid over the replicas, and then the pairs of those that worked.
class Estimation : public search::Strategy {
 public:
  explicit Estimation(search::Problem problem) : replicas_(std::move(problem)) {
    std::ranges::copy_if(replicas_.candidates, std::back_inserter(pairs_), is_paired);
    std::erase_if(replicas_.candidates, is_paired);
    grid_ = search::make_grid(replicas_);
  }

  Decision next(const search::History& history, const search::Budget& budget) override {
    Decision decision = grid_->next(history, budget);
    if (decision.action == Action::kStop) propose_pair(by_identity(history), decision);
    if (decision.action == Action::kRun) decision.trials_left += std::ssize(pairs_) - visited_;
    return decision;
  }

 private:
  void propose_pair(const Tried& tried, Decision& decision) {
    for (; visited_ < std::ssize(pairs_); ++visited_) {
      const Config& paired = pairs_[visited_];
      if (tried.contains(paired.identity())) continue;
      const auto replica = tried.find(replica_of(paired).identity());
      if (replica == tried.end() || !replica->second->result ||
          replica->second->result->outcome != Outcome::kOk) {
        decision.ruled_out.push_back(
            {paired, "H5", "its single replica gave no metric, or never ran"});
        continue;
      }
      decision.action = Action::kRun;
      decision.config = paired;
      decision.reason = "one of a pair that measures sharding_overlap";
      return;
    }
  }

  search::Problem replicas_;
  std::vector<Config> pairs_;
  std::unique_ptr<search::Strategy> grid_;
  std::ptrdiff_t visited_ = 0;  // of the pairs
};

}  // namespace

std::unique_ptr<search::Strategy> make_any_strategy(const search::Problem& problem) {
  if (problem.options.algorithm == kBatchSearch) return std::make_unique<Ladder>(problem);
  if (problem.options.algorithm == kDpEstimation) return std::make_unique<Estimation>(problem);
  return search::make_strategy(problem);
}

std::optional<std::int64_t> batch_found(const std::vector<storage::Trial>& trials) {
  std::map<std::int64_t, Outcome> outcomes;
  for (const storage::Trial& trial : trials) {
    if (trial.counts() && trial.result) outcomes[trial.global_batch_size] = trial.result->outcome;
  }
  std::optional<std::int64_t> found;
  for (const auto& [batch, outcome] : outcomes) {
    if (outcome != Outcome::kOk) break;
    found = batch;
  }
  return found;
}

}  // namespace partune::tuner

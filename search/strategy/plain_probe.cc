#include "search/strategy/plain_probe.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace partune::search {
namespace {

constexpr int kMostFailedProbes = 2;
constexpr double kAboutAsLarge = 0.95;
// The formulas may be wrong by this much about memory, but hardly by more.
constexpr double kLargestOverestimate = 3;

// No recompute, the smallest micro batch, and no more model parallelism than the best has.
bool is_plain_neighbour(const Config& config, const Config& best, int smallest_micro_batch) {
  return config[Dim::kMicroBatch] == smallest_micro_batch &&
         config.recompute_level() == kNoRecompute && config.extras() == best.extras() &&
         std::ranges::all_of(std::array{Dim::kMp, Dim::kPp, Dim::kCp},
                             [&](Dim dim) { return config[dim] <= best[dim]; });
}

MemoryParts held_by(const Job& job, const Config& config) {
  return peak_memory(memory_terms(job, Layout(job, config)), nominal_memory_rates(job));
}

// In state and in activations alike, so that no error in the size of either could make it fit.
bool is_as_large(const MemoryParts& one, const MemoryParts& other) {
  return one.state_mib() >= kAboutAsLarge * other.state_mib() &&
         one.activations_mib + one.logits_mib >=
             kAboutAsLarge * (other.activations_mib + other.logits_mib);
}

bool has_memory_reading(const Observation& trial) {
  return trial.result && trial.result->outcome == Outcome::kOk && trial.result->peak_memory_mib;
}

}  // namespace

std::optional<Outlook> plain_probe(const Problem& problem, const History& history,
                                   const Standing& best, std::span<const Config* const> candidates,
                                   std::span<const Outlook> outlooks) {
  if (!best.config.has_layout() || std::ranges::any_of(history, has_memory_reading)) {
    return std::nullopt;
  }
  int smallest = best.config[Dim::kMicroBatch];
  for (const Config* each : candidates) smallest = std::min(smallest, (*each)[Dim::kMicroBatch]);
  const Job job(problem.model, problem.hardware);
  std::vector<MemoryParts> too_large;
  double most_that_ran_mib = 0;
  int failed_probes = 0;
  for (const Observation& trial : history) {
    if (!trial.result) continue;
    const MemoryParts held = held_by(job, trial.config);
    if (trial.result->outcome == Outcome::kOk) {
      most_that_ran_mib = std::max(most_that_ran_mib, held.total_mib());
      continue;
    }
    // Under other custom settings, such as another kernel, the same layout may fit.
    if (trial.result->device_oom && trial.config.extras() == best.config.extras()) {
      too_large.push_back(held);
    }
    if (is_plain_neighbour(trial.config, best.config, smallest)) ++failed_probes;
  }
  if (failed_probes >= kMostFailedProbes) return std::nullopt;

  // Predictions of an untried layout are too rough to tell a tie from a win.
  const double slack = problem.options.tolerance * std::abs(best.score);
  const double to_beat =
      best.comparable_score() + (problem.goal.direction == Direction::kMaximize ? -slack : slack);
  std::optional<Outlook> probe;
  double least_mib = kLargestOverestimate * std::max(job.hardware.memory_mib, most_that_ran_mib);
  for (const Outlook& outlook : outlooks) {
    const Config& config = *candidates[outlook.candidate];
    if (outlook.chance_to_fit >= 0.5 || outlook.chance_to_work < 0.5 ||
        !is_plain_neighbour(config, best.config, smallest) ||
        !is_better(problem.goal.direction, outlook.score.value_or(to_beat), to_beat)) {
      continue;
    }
    const MemoryParts held = held_by(job, config);
    const auto rules_it_out = [&](const MemoryParts& other) { return is_as_large(held, other); };
    if (held.total_mib() >= least_mib || std::ranges::any_of(too_large, rules_it_out)) continue;
    probe = outlook;
    least_mib = held.total_mib();
  }
  return probe;
}

}  // namespace partune::search

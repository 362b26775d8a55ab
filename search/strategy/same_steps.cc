#include "search/strategy/same_steps.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "search/model/statistics.h"

namespace partune::search {
namespace {

constexpr std::int64_t kFewestSharedSteps = 3;
constexpr std::size_t kMostBlocks = 16;
constexpr std::size_t kFewestBlocksToTell = 8;
// The variance of the ratio of two runs, over the lesser of their own.
constexpr double kMostIfAlike = 0.5;
constexpr double kLeastIfUnlike = 4;  // noise alone makes it 2

struct Stretch {
  double after = 0;  // in steps
  double end = 0;
};

std::int64_t last_step(const Result& result) {
  return result.step_costs.empty() ? 0 : result.step_costs.back().step;
}

double mean_cost(const Result& result, Stretch stretch) {
  double sum = 0;
  double before = 0;
  for (const auto& [step, cost] : result.step_costs) {
    const double steps = std::min<double>(step, stretch.end) - std::max(before, stretch.after);
    if (steps > 0) sum += steps * cost;
    before = step;
  }
  return sum / (stretch.end - stretch.after);
}

// As many as both runs have points there, so that the blocks vary independently.
std::size_t count_blocks(const Result& one, const Result& other, Stretch stretch) {
  const auto points = [&](const Result& result) -> std::size_t {
    return std::ranges::count_if(result.step_costs, [&](const CurvePoint& point) {
      return point.step > stretch.after && point.step <= stretch.end;
    });
  };
  return std::min({kMostBlocks, points(one), points(other)});
}

// Of the logarithm of a run's cost, or of its ratio to another's, between equal parts of a stretch.
double block_variance(const Result& run, const Result* other, Stretch stretch, std::size_t blocks) {
  const double width = (stretch.end - stretch.after) / blocks;
  std::vector<double> values;
  for (std::size_t at = 0; at < blocks; ++at) {
    const Stretch block{stretch.after + at * width, stretch.after + (at + 1) * width};
    values.push_back(std::log(mean_cost(run, block) / (other ? mean_cost(*other, block) : 1)));
  }
  const double mean = std::reduce(values.begin(), values.end()) / blocks;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return squares / (blocks - 1);
}

struct Likeness {
  bool is_alike = false;
  bool is_unlike = true;  // neither, if noise hides which
  Alignment alignment;
};

Likeness compare_steps(const Result& run, const Result& longest) {
  constexpr double kLeastVariance = 1e-6;  // of values that are only rounded
  const double end = std::min(last_step(run), last_step(longest));
  const auto [earlier, later] = std::minmax(run.warm_up_steps, longest.warm_up_steps);
  const Stretch either{1.0 * earlier, end};
  const std::size_t blocks = count_blocks(run, longest, either);
  if (blocks < kFewestSharedSteps) return {};
  const double apart = block_variance(run, &longest, either, blocks) + kLeastVariance;
  const double alone = std::min(block_variance(run, nullptr, either, blocks),
                                block_variance(longest, nullptr, either, blocks)) +
                       kLeastVariance;
  const bool is_alike = blocks >= kFewestBlocksToTell && apart < kMostIfAlike * alone;

  Stretch shared{1.0 * later, end};
  if (count_blocks(run, longest, shared) < kFewestSharedSteps) {
    if (!is_alike) return {};
    shared = either;  // what one took for warm-up was the data
  }
  const std::size_t parts = std::min(kMostBlocks / 2, count_blocks(run, longest, shared));
  const double variance = block_variance(run, &longest, shared, parts) + kLeastVariance;
  if (!std::isfinite(apart + alone + variance)) return {};
  return {is_alike,
          apart > kLeastIfUnlike * alone,
          {mean_cost(run, shared) / mean_cost(longest, shared),
           std::sqrt(variance / parts) * small_sample_factor(parts - 1)}};
}

}  // namespace

std::vector<Alignment> align_steps(std::span<const Observation* const> trials) {
  std::vector<Alignment> alignments(trials.size());
  if (trials.empty()) return alignments;
  const auto longest = std::ranges::max_element(trials, {}, [](const Observation* trial) {
    return last_step(*trial->result) - trial->result->warm_up_steps;
  });
  // What two candidates share is the data's, and then holds for runs that are too short to show it.
  bool is_datas = false;
  std::vector<Likeness> all;
  for (const Observation* trial : trials) {
    all.push_back(trial == *longest ? Likeness{}
                                    : compare_steps(*trial->result, *(*longest)->result));
    is_datas |= all.back().is_alike && trial->config != (*longest)->config;
  }
  std::vector<double> errors;
  for (std::size_t at = 0; at < all.size(); ++at) {
    if (is_datas ? all[at].is_unlike : !all[at].is_alike) continue;
    alignments[at] = all[at].alignment;
    errors.push_back(*alignments[at].error);
  }
  if (is_datas) alignments[longest - trials.begin()].error = std::ranges::min(errors);
  return alignments;
}

bool share_steady_steps(const Result& one, const Result& other) {
  const std::int64_t warm_up = std::max(one.warm_up_steps, other.warm_up_steps);
  const auto outlasts = [&](const Result& result) {
    return result.warm_up_steps == warm_up || result.steps >= warm_up + kFewestSharedSteps;
  };
  return outlasts(one) && outlasts(other);
}

double late_cost(const Result& result) {
  const std::int64_t half = (last_step(result) - result.warm_up_steps) / 2;
  if (half < std::max(2 * kFewestSharedSteps, 2 * result.stall_period)) return 1;
  return mean_cost(result, {1.0 * last_step(result) - half, 1.0 * last_step(result)});
}

}  // namespace partune::search

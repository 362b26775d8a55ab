#include "tuner/spec/batch_ladder.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "search/space/rules.h"
#include "tuner/spec/batch_rule.h"

namespace partune::tuner {
namespace {

using search::Config;
using search::Dim;

constexpr int kLargestMicroBatch = 512;

std::vector<int> micro_batches() {
  std::vector<int> sizes;
  for (int size = 1; size <= kLargestMicroBatch; size *= 2) sizes.push_back(size);
  return sizes;
}

int largest_divisor(int number, double limit) {
  int divisor = static_cast<int>(std::lround(limit));
  while (number % divisor != 0) --divisor;
  return divisor;
}

// Sharding, mp and pp as near to each other as the count allows.
Config even_layout(int gpus) {
  const int sharding = largest_divisor(gpus, std::cbrt(gpus));
  const int mp = largest_divisor(gpus / sharding, std::sqrt(gpus / sharding));
  return Config()
      .set(Dim::kSharding, sharding)
      .set(Dim::kMp, mp)
      .set(Dim::kPp, gpus / sharding / mp);
}

// The model, the framework or the user may not allow the even layout itself.
Config nearest_to_even(const std::vector<Config>& layouts, int gpus) {
  const Config even = even_layout(gpus);
  return std::ranges::min(layouts, {}, [&](const Config& layout) {
    double distance = 0;
    for (const Dim dim : {Dim::kDp, Dim::kSharding, Dim::kMp, Dim::kPp, Dim::kCp, Dim::kEp}) {
      distance += std::abs(std::log2(layout[dim]) - std::log2(even[dim]));
    }
    return std::tuple(distance, layout.recompute_level(), layout[Dim::kStage], layout[Dim::kVpp]);
  });
}

}  // namespace

Spec layouts_spec(const Spec& spec, const search::Hardware& hardware) {
  Spec layouts = spec;
  // A batch that every layout can divide and fill its pipeline from.
  layouts.model.global_batch_size = std::int64_t{hardware.gpu_count()} * kLargestMicroBatch;
  layouts.space[Dim::kMicroBatch] = {.kind = search::Choice::Kind::kListed,
                                     .listed = micro_batches()};
  return layouts;
}

void keep_ladder(const Spec& spec, Plan& plan) {
  search::Problem& problem = plan.problem;
  problem.options.algorithm = kBatchSearch;
  problem.options.schedule_prior.clear();
  problem.options.need_baseline = false;
  problem.reprieved.clear();
  plan.dropped.clear();
  if (problem.candidates.empty()) return;

  Config rung = nearest_to_even(problem.candidates, problem.hardware.gpu_count());
  problem.candidates.clear();
  plan.ruled_out.clear();
  const BatchRule batches(spec);
  for (const int size : micro_batches()) {
    rung.set(Dim::kMicroBatch, size);
    const search::ModelShape model = batches.model_for(rung);
    if (const auto rule = search::excluding_rule({rung, model, problem.hardware}, spec.space)) {
      ++plan.ruled_out[*rule];
      plan.dropped.push_back({rung, *rule, search::describe_rule(*rule, spec.space)});
    } else {
      problem.candidates.push_back(rung);
    }
  }
}

Spec with_batch(Spec spec, std::int64_t global_batch_size) {
  spec.model.global_batch_size = global_batch_size;
  spec.defining_keys["the batch that gbs found"] = std::to_string(global_batch_size);
  return spec;
}

}  // namespace partune::tuner

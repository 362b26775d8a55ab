#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <array>
#include <set>

#include "search/strategy/grid_rules.h"

namespace partune::search {
namespace {

// A cluster with only the properties that the sound rules assume: memory rises with the micro
// batch, and falls with the stage and with recompute, which costs time. All else is arbitrary.
struct World {
  std::array<int, 4> stage_saving = rising();
  std::array<int, 4> recompute_saving = rising();
  std::array<int, 4> recompute_cost = rising();
  int memory_per_sample = *rc::gen::inRange(1, 100);
  int capacity = *rc::gen::inRange(0, 300);
  std::array<int, 16> base_time =
      *rc::gen::container<std::array<int, 16>>(rc::gen::inRange(1, 300));

  static std::array<int, 4> rising() {
    std::array<int, 4> steps{};
    for (int at = 1; at < 4; ++at) steps[at] = steps[at - 1] + *rc::gen::inRange(1, 100);
    return steps;
  }
  bool fits(const Config& c) const {
    return memory_per_sample * c[Dim::kMicroBatch] - stage_saving[c[Dim::kStage]] -
               recompute_saving[c.recompute_level()] <=
           capacity;
  }
  int time(const Config& c) const {
    return base_time[4 * c[Dim::kStage] + c[Dim::kMicroBatch] - 1] +
           recompute_cost[c.recompute_level()];
  }
};

std::vector<Config> all_configs() {
  std::vector<Config> configs;
  Config config = Config().set(Dim::kSharding, 2);
  for (const int stage : {1, 2, 3}) {
    for (const int mbs : {1, 2, 4}) {
      config.set(Dim::kStage, stage).set(Dim::kMicroBatch, mbs);
      configs.push_back(config.set(Dim::kRecompute, 0));
      for (const int level : {kCoreAttention, kFullAttention, kFull}) {
        configs.push_back(config.set(Dim::kRecompute, 1).set(Dim::kGranularity, level));
      }
    }
  }
  return configs;
}

RC_GTEST_PROP(SoundRules, NeverRemoveTheBest, ()) {
  const World world;
  const std::vector<Config> configs = all_configs();
  const Config& best = *std::ranges::min_element(
      configs, {}, [&](const Config& c) { return std::pair(!world.fits(c), world.time(c)); });
  RC_PRE(world.fits(best));

  const std::set<std::string> heuristic{"H2a", "H3a"};
  for (const Config& tried : configs) {
    GridRules rules({});
    rules.learn(
        tried, world.fits(tried) ? GridRules::Lesson::kSucceeded : GridRules::Lesson::kOutOfMemory);
    if (const auto pruned = rules.prune(best)) RC_ASSERT(heuristic.contains(pruned->rule));
  }
}

}  // namespace
}  // namespace partune::search

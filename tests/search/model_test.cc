#include <gtest/gtest.h>

#include <cmath>

#include "search/model/failures.h"
#include "search/model/preview.h"
#include "search/model/sampler.h"

namespace partune::search {
namespace {

constexpr double kMib = 1 << 20;

Config config_of(std::initializer_list<std::pair<Dim, int>> numbers) {
  Config config;
  for (const auto& [dim, number] : numbers) config.set(dim, number);
  return config;
}

class FormulaTest : public testing::Test {
 protected:
  Preview predict(std::initializer_list<std::pair<Dim, int>> numbers) const {
    const Config config = config_of(numbers);
    return preview({&config, 1}, model_, hardware_, std::nullopt).front();
  }
  // Of the first stage.
  double activations(std::initializer_list<std::pair<Dim, int>> numbers,
                     const MemoryRates& rates = {}) const {
    const Job job(model_, hardware_);
    const MemoryTerms terms = memory_terms(job, Layout(job, config_of(numbers)));
    return stage_memory(terms, terms.first, rates).activations_mib * kMib;
  }

  // GPT-3 6.7B: s b h L is 2^28 at a micro batch of 1.
  ModelShape model_{256, 32, 4096, 16384, 32, 32, 50000, 2048};
  Hardware hardware_{4, 8, "A100", false, 81920, 312, 300, 25};
  static constexpr double kSbhl = 1 << 28;
};

// The byte counts are those of Korthikanti et al., arXiv:2205.05198, table 2.
TEST_F(FormulaTest, ActivationsMatchThePublishedCounts) {
  EXPECT_DOUBLE_EQ(activations({}), 34 * kSbhl);
  EXPECT_DOUBLE_EQ(activations({}, {.stored_scores = 1}), (34 + 5 * 32 * 2048 / 4096.0) * kSbhl);
  EXPECT_DOUBLE_EQ(activations({{Dim::kMp, 4}, {Dim::kSequenceParallel, 0}}), 16 * kSbhl);
  EXPECT_DOUBLE_EQ(activations({{Dim::kMp, 4}, {Dim::kSequenceParallel, 1}}), 8.5 * kSbhl);
  EXPECT_DOUBLE_EQ(activations({{Dim::kRecompute, 1}}), (2 + 32 / 32.0) * kSbhl);
  EXPECT_DOUBLE_EQ(activations({{Dim::kCp, 2}}), 17 * kSbhl);
}

TEST_F(FormulaTest, TheFirstStageHoldsAWholeModelsActivations) {
  EXPECT_DOUBLE_EQ(activations({{Dim::kPp, 4}}), 34 * kSbhl);
  EXPECT_DOUBLE_EQ(activations({{Dim::kPp, 4}, {Dim::kVpp, 2}}), 34 * kSbhl * (1 + 3.0 / 8));
  EXPECT_DOUBLE_EQ(activations({{Dim::kPp, 4}, {Dim::kDp, 128}}), 17 * kSbhl);
}

TEST_F(FormulaTest, EachKindOfRecomputeTradesTimeForMemory) {
  double bytes = activations({}, {.stored_scores = 1});
  double step_s = predict({}).step.total_s();
  for (const int level : {kCoreAttention, kFullAttention, kFull}) {
    const std::initializer_list<std::pair<Dim, int>> numbers{{Dim::kRecompute, 1},
                                                             {Dim::kGranularity, level}};
    EXPECT_LT(activations(numbers, {.stored_scores = 1}), bytes);
    EXPECT_GT(predict(numbers).step.total_s(), step_s);
    bytes = activations(numbers, {.stored_scores = 1});
    step_s = predict(numbers).step.total_s();
  }
  EXPECT_NEAR(step_s / predict({}).step.total_s(), 4.0 / 3, 0.05);
}

TEST_F(FormulaTest, EachZeroStageShardsOneMorePart) {
  const MemoryParts whole = predict({{Dim::kDp, 8}}).memory;
  EXPECT_NEAR(whole.state_mib() * kMib / 18, 6.85e9, 0.01e9);
  const auto at_stage = [&](int stage) {
    return predict({{Dim::kSharding, 8}, {Dim::kStage, stage}}).memory;
  };
  EXPECT_DOUBLE_EQ(at_stage(1).optimizer_mib, whole.optimizer_mib / 8);
  EXPECT_DOUBLE_EQ(at_stage(1).gradients_mib, whole.gradients_mib);
  EXPECT_DOUBLE_EQ(at_stage(2).gradients_mib, whole.gradients_mib / 8);
  EXPECT_DOUBLE_EQ(at_stage(2).weights_mib, whole.weights_mib);
  EXPECT_NEAR(at_stage(3).weights_mib / whole.weights_mib, 1.0 / 8 + 2.0 / 32, 1e-9);
}

TEST_F(FormulaTest, CountsGroupedHeadsAndGatedMlps) {
  model_ = {256, 32, 4096, 14336, 32, 8, 128256, 8192};  // Llama 3 8B
  EXPECT_NEAR(predict({}).memory.weights_mib * kMib / 2, 8.03e9, 0.01e9);
  model_.adapters_only = true;
  EXPECT_LT(predict({}).memory.state_mib(), 1.1 * predict({}).memory.weights_mib);
}

TEST_F(FormulaTest, ExpertParallelismDividesOnlyTheExperts) {
  model_ = {256, 32, 4096, 14336, 32, 8, 32000, 4096, 8, 2};  // Mixtral 8x7B
  const Preview together = predict({{Dim::kDp, 32}});
  const Preview spread = predict({{Dim::kDp, 32}, {Dim::kEp, 8}});
  EXPECT_NEAR(together.memory.weights_mib * kMib / 2, 46.7e9, 0.1e9);
  EXPECT_NEAR(spread.memory.weights_mib * kMib / 2, 1.6e9 + 45.1e9 / 8, 0.1e9);
  EXPECT_DOUBLE_EQ(spread.memory.activations_mib, together.memory.activations_mib);
}

TEST_F(FormulaTest, LogitsCanMakeTheLastStageTheFullest) {
  model_.vocab_size = 256000;
  EXPECT_GT(predict({{Dim::kPp, 4}, {Dim::kRecompute, 1}}).memory.logits_mib, 2000);
  EXPECT_EQ(predict({{Dim::kPp, 4}}).memory.logits_mib, 0);
}

TEST_F(FormulaTest, LinksBetweenNodesCostMore) {
  const auto traffic_s = [&] { return predict({{Dim::kMp, 8}}).step.communication_s; };
  const double within_a_node_s = traffic_s();
  hardware_.gpus_per_node = 2;
  EXPECT_GT(traffic_s(), 4 * within_a_node_s);
}

TEST_F(FormulaTest, InterleavingShrinksTheBubble) {
  model_.vocab_size = 1;
  const TimeParts plain = predict({{Dim::kPp, 8}, {Dim::kDp, 4}}).step;
  const TimeParts interleaved = predict({{Dim::kPp, 8}, {Dim::kDp, 4}, {Dim::kVpp, 2}}).step;
  EXPECT_NEAR(plain.bubble_s / plain.compute_s, 7.0 / 64, 0.02);
  EXPECT_NEAR(interleaved.bubble_s / plain.bubble_s, 0.5, 0.1);
}

TEST(SamplerTest, FindsAKnownPosterior) {
  // A standard normal, read as 2 with an error of 0.5, has a mean of 1.6 and a variance of 0.2.
  const auto draws = sample_posterior(
      Prior(5), [](const Unknowns& x) { return -2 * (x[0] - 2) * (x[0] - 2); }, {2000, 48}, 1);
  double mean = 0;
  double variance = 0;
  double untouched = 0;
  for (const Unknowns& x : draws) {
    mean += x[0] / draws.size();
    variance += (x[0] - 1.6) * (x[0] - 1.6) / draws.size();
    untouched += x[1] * x[1] / draws.size();
  }
  EXPECT_NEAR(mean, 1.6, 0.05);
  EXPECT_NEAR(variance, 0.2, 0.03);
  EXPECT_NEAR(untouched, 1, 0.15);
}

TEST(FailureModelTest, BlamesWhatTheFailuresShareAndNoSuccessUsed) {
  const std::vector<Traits> successes{traits_of(config_of({{Dim::kMp, 2}, {Dim::kPp, 4}}))};
  const std::vector<Traits> failures{
      traits_of(config_of({{Dim::kMp, 2}, {Dim::kPp, 4}, {Dim::kVpp, 2}})),
      traits_of(config_of({{Dim::kPp, 8}, {Dim::kVpp, 4}}))};
  const FailureModel model(successes, failures);
  EXPECT_LT(model.chance_of_working(traits_of(config_of({{Dim::kPp, 2}, {Dim::kVpp, 8}}))), 0.5);
  EXPECT_EQ(model.chance_of_working(traits_of(config_of({{Dim::kMp, 2}}))), 1);
}

}  // namespace
}  // namespace partune::search

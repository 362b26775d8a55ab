#include "tuner/spec/spec.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tuner/command/command.h"

namespace partune::tuner {
namespace {

using search::Config;
using search::Dim;

TEST(Spec, ReadsTheKeysOfThePhasesAroundASearch) {
  const Spec spec = load_spec("tests/data/every_section.yaml");
  EXPECT_THAT(spec.warnings, testing::IsEmpty());
  EXPECT_TRUE(spec.search_batch_size);
  EXPECT_FALSE(spec.run_best);
  ASSERT_TRUE(spec.dp_estimation);
  EXPECT_EQ(spec.dp_estimation->estimated_num_gpus, 64);
  EXPECT_EQ(spec.dp_estimation->step_time_label, "interval_runtime");
  EXPECT_THAT(spec.dp_estimation->bandwidths_gb_per_s, testing::ElementsAre(50, 200));
  EXPECT_EQ(spec.dp_estimation->model_size_b, 13);
  EXPECT_TRUE(spec.dp_estimation->amp);
}

TEST(Spec, UnderDpEstimationOnlyPairedTrialsGetOverlapSettings) {
  const Spec spec = load_spec("tests/data/every_section.yaml");
  const auto settings = [&](const search::Value& overlap) {
    const Config config =
        Config().set(Dim::kMp, 2).set(Dim::kSharding, 2).set(kOverlapDimension, overlap);
    std::string values;
    for (const EditRule& edit : spec.run_cmd.sharding_overlap) {
      if (edit.when->holds({config, spec.model, spec.cluster})) values += edit.constant->text;
    }
    return values;
  };
  EXPECT_EQ(settings(true), "1");
  EXPECT_EQ(settings(false), "0");
  EXPECT_EQ(settings({}), "");
}

TEST(Spec, ARunHasItsOwnBatchSizeAndTheEchoesToExpect) {
  Spec spec = load_spec("tests/data/every_section.yaml");
  spec.run_cmd.sharding_overlap.clear();
  spec.search_batch_size = false;
  spec.model.global_batch_size = 128;
  spec.dp_estimation->estimated_num_gpus = 8;
  const std::vector<Config> candidates{Config().set(Dim::kMp, 2).set(Dim::kMicroBatch, 4)};
  const storage::Launch run =
      CommandBuilder(spec, {}, {.candidates = candidates}).build(candidates.front(), {});
  const auto echoes = expected_settings(spec.echoes, candidates.front(), spec.model);
  EXPECT_EQ(run.env.at("PARTUNE_GRADIENT_ACCUMULATION_STEPS"), "8");
  ASSERT_EQ(echoes.size(), 1);
  EXPECT_EQ(echoes.front().pattern, R"(mp=(\d+))");
  EXPECT_EQ(echoes.front().expected, "2");
}

}  // namespace
}  // namespace partune::tuner

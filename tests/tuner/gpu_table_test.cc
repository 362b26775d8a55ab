#include <gtest/gtest.h>

#include "tuner/spec/hardware.h"

namespace partune::tuner {
namespace {

TEST(GpuTableTest, KnowsNamesAsDriversPrintThem) {
  const struct {
    const char* name;
    double gib;
    double tflops;
    double link_gb_per_s;
  } cases[] = {
      {"NVIDIA A100-SXM4-40GB", 40, 312, 300},
      {"NVIDIA A100 80GB PCIe", 80, 312, 32},
      {"NVIDIA H100 80GB HBM3", 80, 989, 450},
      {"h100 sxm", 80, 989, 450},
      {"NVIDIA A10G", 24, 70, 32},
      {"NVIDIA H200 NVL", 140, 835, 64},
      {"NVIDIA H800 PCIe", 80, 756, 64},
      {"NVIDIA H20-3e", 140, 148, 450},
      {"NVIDIA GH200 120GB", 96, 989, 450},
      {"NVIDIA GH200 144G HBM3e", 144, 989, 450},
      {"NVIDIA GB300", 277, 2500, 900},
      {"NVIDIA B300 SXM6 AC", 268, 2250, 900},
      {"NVIDIA GB10", 112, 125, 25},
      {"Ascend910", 64, 376, 196},
      {"NVIDIA RTX A6000", 48, 155, 32},
      {"NVIDIA RTX 6000 Ada Generation", 48, 364, 32},
      {"NVIDIA RTX PRO 6000 Blackwell Server Edition", 96, 504, 64},
      {"AMD Instinct MI250X/MI250", 64, 191, 100},
      {"Ascend910B", 64, 320, 196},
      {"Intel Gaudi3", 128, 1677, 525},
      {"Tesla V100-SXM2-16GB", 16, 125, 150},
      {"NVIDIA L40S", 48, 362, 32},
      {"NVIDIA GH200 480GB", 96, 989, 450},
      {"NVIDIA H20", 96, 148, 450},
      {"AMD Instinct MI300X", 192, 1307, 448},
      {"RTX4090", 24, 165, 16},
      {"A800-80G", 80, 312, 200},
  };
  for (const auto& expected : cases) {
    search::Hardware hardware{.gpu_model = expected.name};
    const std::optional<GpuRow> row = fill_from_gpu_table(hardware);
    EXPECT_TRUE(row && row->is_exact) << expected.name;
    EXPECT_EQ(hardware.memory_mib, expected.gib * 1024) << expected.name;
    EXPECT_EQ(hardware.peak_tflops, expected.tflops) << expected.name;
    EXPECT_EQ(hardware.intra_node_gb_per_s, expected.link_gb_per_s) << expected.name;
  }
}

TEST(GpuTableTest, EveryRowIsFoundByItsOwnName) {
  for (const std::string& name : gpu_table_names()) {
    search::Hardware hardware{.gpu_model = name};
    EXPECT_EQ(fill_from_gpu_table(hardware).value_or(GpuRow{}).name, name);
  }
}

TEST(GpuTableTest, SaysWhenARowIsOnlySimilar) {
  for (const char* name : {"NVIDIA GeForce RTX 3090 Ti", "NVIDIA H100 80GB HBM3 MIG 1g.10gb",
                           "NVIDIA A100X", "Ascend 910B4", "H100 94GB"}) {
    search::Hardware hardware{.gpu_model = name};
    EXPECT_FALSE(fill_from_gpu_table(hardware).value_or(GpuRow{}).is_exact) << name;
  }
}

TEST(GpuTableTest, TellsSpellingsFromOtherCards) {
  EXPECT_TRUE(is_same_card("h100", {.gpu_model = "NVIDIA H100 80GB HBM3"}));
  EXPECT_TRUE(is_same_card("H200 141GB", {.gpu_model = "NVIDIA H200"}));
  EXPECT_TRUE(is_same_card("Our chip", {.gpu_model = "our chip"}));
  EXPECT_FALSE(is_same_card("A100", {.gpu_model = "NVIDIA A100-SXM4-40GB"}));
  EXPECT_FALSE(is_same_card("A100-80GB", {.gpu_model = "A100", .memory_mib = 40960}));
  EXPECT_FALSE(is_same_card("H100", {.gpu_model = "H100 PCIe"}));
  EXPECT_FALSE(is_same_card("H100", {.gpu_model = "NVIDIA H100 80GB HBM3 MIG 1g.10gb"}));
}

TEST(GpuTableTest, FillsOnlyGaps) {
  search::Hardware hardware{.gpu_model = "H100", .memory_mib = 81559, .inter_node_gb_per_s = 5};
  fill_from_gpu_table(hardware);
  EXPECT_EQ(hardware.memory_mib, 81559);
  EXPECT_EQ(hardware.inter_node_gb_per_s, 5);
}

TEST(GpuTableTest, LeavesUnknownDevicesUnknown) {
  search::Hardware hardware{.gpu_model = "NVIDIA T400"};
  EXPECT_FALSE(fill_from_gpu_table(hardware));
  EXPECT_EQ(hardware.peak_tflops, 0);
}

}  // namespace
}  // namespace partune::tuner

#include "launcher/process/device_monitor.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include "launcher/process/descendants.h"
#include "launcher/process/device_usage.h"
#include "tests/launcher/scratch.h"

namespace partune::launcher {
namespace {

using testing::HasSubstr;
using Holdings = std::map<pid_t, double>;

constexpr pid_t kOurs = 10;

// One card, on which every process is listed.
DeviceUsage judge(const std::vector<Holdings>& history, const std::set<pid_t>& ours = {kOurs, 11}) {
  std::vector<CardSample> samples;
  for (const Holdings& holdings : history) {
    double used_mib = 0;
    for (const auto& [pid, mib] : holdings) used_mib += mib;
    samples.push_back({used_mib, holdings, true});
  }
  return judge_usage({{"0", samples}}, ours);
}

TEST(DeviceUsage, ASteadyNeighbourIsNoDisturbanceAndNotOurMemory) {
  const DeviceUsage usage = judge({{{7, 9000}}, {{7, 9020}, {kOurs, 500}, {11, 300}}, {{7, 9000}}});
  EXPECT_EQ(usage.peak_memory_mib, 800);
  EXPECT_FALSE(usage.disturbed);
}

TEST(DeviceUsage, ANeighbourWhoComesOrGoesIs) {
  EXPECT_EQ(judge({{}, {{kOurs, 500}, {7, 900}}}).disturbance,
            "on GPU 0, other processes went from 0 to 900 MiB");
  EXPECT_TRUE(judge({{{7, 900}}, {{kOurs, 500}}}).disturbed);
}

TEST(DeviceUsage, AProcessThatWeHadNoTimeToRecogniseIsNot) {
  const std::vector<CardSample> samples{{0, {}, true}, {900, {{kOurs, 500}, {12, 400}}, false}};
  EXPECT_FALSE(judge_usage({{"0", samples}}, {kOurs}).disturbed);
}

TEST(DeviceUsage, InAContainerTheNewcomersAreOurs) {
  for (const DeviceUsage& usage :
       {judge({{}, {{900, 700}}, {}}), judge({{{900, 300}}, {{900, 700}}}),
        judge({{{800, 5000}}, {{800, 5000}, {900, 700}}})}) {
    EXPECT_EQ(usage.peak_memory_mib, 700);
    EXPECT_FALSE(usage.disturbed);
  }
  EXPECT_EQ(judge({{{800, 5000}}, {{800, 5000}}}).peak_memory_mib, std::nullopt);
}

TEST(DeviceUsage, InAContainerNeighboursStillShow) {
  EXPECT_TRUE(judge({{{800, 5000}}, {{800, 9000}, {900, 700}}}).disturbed);
  EXPECT_TRUE(judge({{}, {{900, 700}, {901, 700}}}, {kOurs}).disturbed);
}

TEST(DeviceUsage, TheCardsTotalStandsInForProcessesThatAreNotListed) {
  EXPECT_EQ(judge_usage({{"0", {{100, {}}, {4100, {}}}}}, {kOurs}).peak_memory_mib, 4000);
  const CardSample alone{520, {{kOurs, 500}}};
  const CardSample crowded{8000, {{kOurs, 500}}};
  EXPECT_THAT(judge_usage({{"0", {{0, {}}, alone, crowded}}}, {kOurs}).disturbance,
              HasSubstr("hidden"));
  const CardSample between_queries{8000, {{kOurs, 300}}};
  EXPECT_FALSE(judge_usage({{"0", {{0, {}}, alone, between_queries}}}, {kOurs}).disturbed);
}

// Against the stand-in for nvidia-smi.
class DeviceMonitorTest : public ScratchTest {
 protected:
  DeviceMonitorTest() {
    setenv("PATH", std::filesystem::absolute("tests/launcher/stand_in").c_str(), 1);
    setenv("STAND_IN_GPUS", (folder / "gpus").c_str(), 1);
    show("");
  }
  ~DeviceMonitorTest() override { setenv("PATH", path_.c_str(), 1); }

  void show(const std::string& processes, const std::string& more = "") const {
    std::ofstream(folder / "draft")
        << R"({"cards": 3, "processes": [)" << processes << "]" << more << "}";
    std::filesystem::rename(folder / "draft", folder / "gpus");
  }

  // Until a sample has been taken that began after the call.
  static void sample(DeviceMonitor& monitor) {
    int samples = 0;
    ASSERT_TRUE(eventually([&] {
      monitor.update([&] {
        ++samples;
        return std::vector{kOurs};
      });
      return samples == 3;
    }));
  }

 private:
  std::string path_ = lookup(current_environment(), "PATH").value_or("");
};

TEST_F(DeviceMonitorTest, DescribesTheCardsInTheOrderAsked) {
  EXPECT_THAT(query_gpus({"2", "GPU-0"}),
              testing::ElementsAre(testing::FieldsAre("2", "Stand-in GPU", "550.54", 81920),
                                   testing::Field(&GpuInfo::label, "GPU-0")));
}

TEST_F(DeviceMonitorTest, CountsOurProcessesOnOurCards) {
  DeviceMonitor monitor({"0", "1"}, folder / "gpu.log");
  sample(monitor);
  show(R"([10, 0, 700], [10, 1, 900], [10, 2, 5000], [7, 2, 5000], [8, 0, "[N/A]"])");
  sample(monitor);
  const DeviceUsage usage = monitor.finish();
  EXPECT_EQ(usage.peak_memory_mib, 900);
  EXPECT_FALSE(usage.disturbed);
  EXPECT_THAT(read("gpu.log"), HasSubstr("\n1,GPU-1,550.54,"));
}

TEST_F(DeviceMonitorTest, NoticesAnIntruder) {
  DeviceMonitor monitor({"1"}, {});
  sample(monitor);
  show("[10, 1, 900], [7, 1, 5000]");
  sample(monitor);
  EXPECT_THAT(monitor.finish().disturbance, HasSubstr("GPU 1"));
}

TEST_F(DeviceMonitorTest, AHangingToolIsKilledAndGivesNoReading) {
  show("", R"(, "hang": true)");
  DeviceMonitor monitor({"0"}, {});
  ASSERT_TRUE(eventually([] { return descendants_of(getpid()).size() >= 2; }));
  EXPECT_EQ(monitor.finish().peak_memory_mib, std::nullopt);
  EXPECT_TRUE(eventually([] { return descendants_of(getpid()).empty(); }));
}

TEST_F(DeviceMonitorTest, AMissingToolGivesNoReading) {
  setenv("PATH", folder.c_str(), 1);
  EXPECT_TRUE(query_gpus({"0"}).empty());
  EXPECT_EQ(DeviceMonitor({"0"}, {}).finish().peak_memory_mib, std::nullopt);
}

}  // namespace
}  // namespace partune::launcher

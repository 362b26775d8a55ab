#include "launcher/devices/device_monitor.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include "launcher/devices/card.h"
#include "launcher/devices/device_usage.h"
#include "launcher/devices/nvidia_smi.h"
#include "launcher/process/descendants.h"
#include "tests/launcher/scratch.h"

namespace partune::launcher {
namespace {

using testing::ElementsAre;
using testing::Field;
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

TEST(DeviceUsage, InAContainerOnlyACardThatWasFreeCanBeKnownAsTaken) {
  const CardHistories cards{{"0", {{5000, {{800, 5000}}}, {9000, {{800, 9000}}}}},
                            {"1", {{0, {}}, {700, {{900, 700}}}}},
                            {"2", {{0, {}}, {0, {}}}}};
  EXPECT_THAT(cards_taken(cards, {kOurs}), ElementsAre(testing::Key("1")));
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

TEST(DeviceUsage, UnlistedMemoryIsToldFromOtherDisturbances) {
  const CardSample before{9000, {{7, 9000}}, true};
  const CardSample during{15500, {{7, 9000}, {kOurs, 500}}, true};
  DeviceUsage usage = judge_usage({{"0", {before, during, during}}}, {kOurs});
  EXPECT_EQ(usage.unlisted_mib, 6000);
  usage.add({.disturbed = true, .disturbance = "somebody came"}, "node-2");
  EXPECT_EQ(usage.unlisted_mib, std::nullopt);
  EXPECT_EQ(usage.disturbance, "node-2: somebody came");
}

TEST(DeviceUsage, NeighboursAreThoseWhoHoldMuchOrKeepTheCardBusy) {
  const auto on = [](Card card) {
    card.index = "3";
    card.memory_mib = 65536;
    return describe_neighbours({&card, 1});
  };
  const std::vector<CardProcess> small{{7, 400, "desktop"}};
  EXPECT_EQ(
      on({.used_mib = 40400, .busy_percent = 99, .processes = {small[0], {8, 40000, "vllm"}}}),
      "on GPU 3, vllm (pid 8) and 1 more hold 40400 MiB and the load is 99%");
  EXPECT_EQ(on({.used_mib = 400, .processes = small}), "");
  EXPECT_THAT(on({.used_mib = 400, .busy_percent = 80, .processes = small}), HasSubstr("desktop"));
  EXPECT_EQ(on({.used_mib = 40000}), "on GPU 3, hidden processes hold 40000 MiB");
  EXPECT_EQ(on({.used_mib = 3400, .busy_percent = 100}), "");
  EXPECT_EQ(on({.keeps_pages = true, .used_mib = 40000}), "");
  EXPECT_EQ(on({.used_mib = 40000, .shared = true}), "");
}

TEST(DeviceUsage, ThrottlingCountsUnlessItIsABlip) {
  std::vector<CardSample> samples(12, {500, {{kOurs, 500}}});
  samples[3].throttling = {"heat", 1200, 1980};
  EXPECT_EQ(judge_usage({{"0", samples}}, {kOurs}).throttling, "");
  samples[4].throttling = {"heat", 900, 1980};
  EXPECT_EQ(judge_usage({{"0", samples}}, {kOurs}).throttling,
            "GPU 0 was slowed by heat in 2 of 12 readings, to 900 of 1980 MHz");
}

TEST(DeviceUsage, IdlingAndTheUsualPowerLimitAreNoThrottling) {
  EXPECT_EQ(parse_throttling("0x0000000000000001", "210", "1980").reason, "");
  EXPECT_EQ(parse_throttling("0x0000000000000004", "1600", "1980").reason, "");
  EXPECT_EQ(parse_throttling("[N/A]", "[N/A]", "[N/A]").reason, "");
  EXPECT_EQ(parse_throttling("0x0000000000000004", "800", "1980").reason, "its power limit");
  EXPECT_EQ(parse_throttling("0x0000000000000048", "800", "1980").reason, "heat");
  EXPECT_EQ(parse_throttling("0x0000000000000088", "800", "1980").reason, "a hardware brake");
}

// Against the stand-in for nvidia-smi.
class DeviceMonitorTest : public ScratchTest {
 protected:
  DeviceMonitorTest() { show(""); }

  Devices gpus(Environment environment = {}) const {
    environment.insert({{"PATH", std::filesystem::absolute("tests/launcher/stand_in")},
                        {"STAND_IN_GPUS", folder / "gpus"},
                        {"CUDA_VISIBLE_DEVICES", "0,1,2"}});
    return find_devices(environment, {}, folder);
  }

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
};

TEST_F(DeviceMonitorTest, DescribesTheCardsInTheOrderAsked) {
  const std::vector<Card> cards = describe_cards(gpus(), {"2", "GPU-0"});
  ASSERT_THAT(cards, ElementsAre(Field(&Card::index, "2"), Field(&Card::index, "0")));
  EXPECT_EQ(cards[0].model, "Stand-in GPU");
  EXPECT_EQ(cards[0].driver_version, "550.54");
  EXPECT_EQ(cards[0].memory_mib, 81920);
}

constexpr char kUnlike[] = R"(, "differences": {"0": {"name": "Small", "memory.total": 4096}})";

TEST_F(DeviceMonitorTest, NamesOneOfUnlikeCardsOnlyIfItsLabelIsCertain) {
  show("", kUnlike);
  EXPECT_TRUE(describe_cards(gpus(), {"0"}).empty());
  const auto small = ElementsAre(Field(&Card::memory_mib, 4096));
  EXPECT_THAT(describe_cards(gpus({{"CUDA_DEVICE_ORDER", "PCI_BUS_ID"}}), {"0"}), small);
  EXPECT_THAT(describe_cards(gpus(), {"GPU-0"}), small);
  EXPECT_EQ(describe_cards(gpus(), {"0", "1", "2"}).size(), 3);
}

TEST_F(DeviceMonitorTest, FindsOurProcessesAmongUnlikeCards) {
  show("", kUnlike);
  DeviceMonitor monitor(gpus(), {"0"}, {});
  sample(monitor);
  show("[10, 1, 40000], [7, 0, 3000]", kUnlike);
  sample(monitor);
  const DeviceUsage usage = monitor.finish();
  EXPECT_EQ(usage.peak_memory_mib, 40000);
  EXPECT_FALSE(usage.disturbed);
}

constexpr char kSplit[] = R"(, "mig": {"1": [["3g.40gb", 40192], ["1g.10gb", 9728]]})";

TEST_F(DeviceMonitorTest, AMigInstanceHasItsOwnCapacity) {
  show("", kSplit);
  const std::vector<Card> cards = describe_cards(gpus(), {"MIG-1-1", "1", "2"});
  ASSERT_THAT(cards, ElementsAre(Field(&Card::memory_mib, 9728), Field(&Card::memory_mib, 40192),
                                 Field(&Card::memory_mib, 81920)));
  EXPECT_EQ(cards[0].model, "Stand-in GPU MIG 1g.10gb");
  EXPECT_TRUE(describe_cards(gpus(), {"MIG-2-0"}).empty());
}

TEST_F(DeviceMonitorTest, OtherMigInstancesAreNoIntruders) {
  show("", kSplit);
  DeviceMonitor monitor(gpus(), {"MIG-1-1"}, {});
  sample(monitor);
  show("[10, 1, 900], [7, 1, 30000]", kSplit);
  sample(monitor);
  const DeviceUsage usage = monitor.finish();
  EXPECT_EQ(usage.peak_memory_mib, 900);
  EXPECT_FALSE(usage.disturbed);
}

TEST_F(DeviceMonitorTest, OnlyUnifiedMemoryIsTheHosts) {
  std::filesystem::create_directory(folder / "proc");
  std::ofstream(folder / "proc/meminfo")
      << "MemTotal:       125829120 kB\nMemAvailable: 104857600 kB\n";
  show("", R"(, "differences": {"0": {"name": "NVIDIA GB10", "memory.total": "[N/A]"},
                                "1": {"memory.total": "[N/A]"}})");
  EXPECT_THAT(describe_cards(gpus(), {"GPU-0", "GPU-1"}),
              ElementsAre(Field(&Card::memory_mib, 102400 - 4096), Field(&Card::memory_mib, 0)));
}

TEST_F(DeviceMonitorTest, CountsOurProcessesOnOurCards) {
  DeviceMonitor monitor(gpus(), {"0", "1"}, folder / "gpu.log");
  sample(monitor);
  show(R"([10, 0, 700], [10, 1, 900], [10, 2, 5000], [7, 2, 5000], [8, 0, "[N/A]"])");
  sample(monitor);
  const DeviceUsage usage = monitor.finish();
  EXPECT_EQ(usage.peak_memory_mib, 900);
  EXPECT_FALSE(usage.disturbed);
  EXPECT_THAT(read("gpu.log"), HasSubstr("\n1,GPU-1,550.54,"));
}

TEST_F(DeviceMonitorTest, OfAJobThatPicksItsCardsOnlyThoseCount) {
  show("[7, 0, 40000]");
  DeviceMonitor monitor(gpus(), {"0", "1", "2"}, {}, DeviceMonitor::Purpose::kUsageOfTaken);
  sample(monitor);
  EXPECT_THAT(monitor.so_far().neighbours, HasSubstr("GPU 0"));
  show("[7, 0, 60000], [10, 1, 700], [10, 2, 900]");
  sample(monitor);
  const DeviceUsage usage = monitor.finish();
  EXPECT_EQ(usage.cards_taken, 2);
  EXPECT_EQ(usage.peak_memory_mib, 900);
  EXPECT_EQ(usage.neighbours, "");
  EXPECT_FALSE(usage.disturbed);
}

TEST_F(DeviceMonitorTest, NoticesAnIntruder) {
  DeviceMonitor monitor(gpus(), {"1"}, {});
  sample(monitor);
  show("[10, 1, 900], [7, 1, 5000]");
  sample(monitor);
  EXPECT_THAT(monitor.finish().disturbance, HasSubstr("GPU 1"));
}

TEST_F(DeviceMonitorTest, NamesWhoWasThereFirst) {
  show("[7, 1, 40000]");
  DeviceMonitor monitor(gpus(), {"1"}, {});
  ASSERT_TRUE(monitor.wait_for_first_sample(60));
  EXPECT_EQ(monitor.finish().neighbours, "on GPU 1, python (pid 7) holds 40000 MiB");
}

TEST_F(DeviceMonitorTest, IdentifiesTheCardsOnce) {
  const Devices devices = gpus();
  describe_cards(devices, {"0"});
  show("", R"(, "hang": true)");
  EXPECT_EQ(describe_cards(devices, {"1", "2"}).size(), 2);
}

TEST_F(DeviceMonitorTest, ADriverThatKnowsNoClocksStillGivesTheMemory) {
  constexpr char kOld[] = R"(, "unknown": ["clocks_throttle_reasons.active"])";
  show("", kOld);
  DeviceMonitor monitor(gpus(), {"0"}, {});
  sample(monitor);
  show("[10, 0, 700]", kOld);
  sample(monitor);
  EXPECT_EQ(monitor.finish().peak_memory_mib, 700);
}

TEST_F(DeviceMonitorTest, AHangingToolIsKilledAndGivesNoReading) {
  show("", R"(, "hang": true)");
  DeviceMonitor monitor(gpus(), {"0"}, {});
  ASSERT_TRUE(eventually([] { return descendants_of(getpid()).size() >= 2; }));
  EXPECT_EQ(monitor.finish().peak_memory_mib, std::nullopt);
  EXPECT_TRUE(eventually([] { return descendants_of(getpid()).empty(); }));
}

TEST_F(DeviceMonitorTest, AMissingToolGivesNoReading) {
  const Devices devices = gpus({{"PATH", folder}});
  EXPECT_TRUE(describe_cards(devices, {"0"}).empty());
  EXPECT_EQ(DeviceMonitor(devices, {"0"}, {}).finish().peak_memory_mib, std::nullopt);
}

}  // namespace
}  // namespace partune::launcher

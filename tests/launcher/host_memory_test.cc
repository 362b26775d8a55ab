#include "launcher/devices/host_memory.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include "tests/launcher/scratch.h"

namespace partune::launcher {
namespace {

class HostMemoryTest : public ScratchTest {
 protected:
  void show(int total_mib, int available_mib) const {
    std::filesystem::create_directory(folder / "proc");
    std::ofstream(folder / "proc/meminfo")
        << "MemTotal:  " << total_mib * 1024
        << " kB\nMemFree: 1 kB\nMemAvailable:   " << available_mib * 1024 << " kB\n";
  }
};

TEST_F(HostMemoryTest, IsShortOnlyBelowTheReserve) {
  show(20000, 16000);
  const HostMemory memory({}, folder);
  EXPECT_EQ(memory.usable_mib(), 15000);
  show(20000, 1000);
  EXPECT_FALSE(memory.shortage());
  show(20000, 900);
  EXPECT_EQ(memory.shortage().value_or(HostMemory::Shortage{}).taken_mib, 15100);
}

TEST_F(HostMemoryTest, TheReserveIsBoundedAndCanBeSet) {
  show(1000000, 900000);
  EXPECT_EQ(HostMemory({}, folder).usable_mib(), 900000 - 4096);
  EXPECT_EQ(HostMemory({{"PARTUNE_HOST_RESERVE", "10000"}}, folder).usable_mib(), 890000);
  const HostMemory unguarded({{"PARTUNE_HOST_RESERVE", "0"}}, folder);
  show(1000000, 0);
  EXPECT_FALSE(unguarded.shortage());
}

TEST_F(HostMemoryTest, AHostThatIsShortAlreadyStillRunsASmallJob) {
  show(20000, 800);
  const HostMemory memory({}, folder);
  show(20000, 500);
  EXPECT_FALSE(memory.shortage());
  show(20000, 300);
  EXPECT_TRUE(memory.shortage());
}

TEST_F(HostMemoryTest, WithoutAReadingNothingIsShort) {
  EXPECT_FALSE(HostMemory({}, folder).shortage());
  EXPECT_GT(resident_mib({getpid()}), 0);
}

}  // namespace
}  // namespace partune::launcher

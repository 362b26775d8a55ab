#include "tuner/run/host_load.h"

#include <gtest/gtest.h>

namespace partune::tuner {
namespace {

search::HostLoad load_over_two_seconds(double busy_s, double own_s, double waiting_s) {
  LoadMeter meter;
  meter.add({50, 5, {{7, 1}}}, 10);
  meter.add({50 + busy_s, 5 + own_s, {{7, 1 + waiting_s}}}, 12);
  return meter.load();
}

TEST(HostLoad, DelaysATrialOnlyIfOthersRanAndItWaited) {
  EXPECT_DOUBLE_EQ(load_over_two_seconds(4, 2, 1).delay_share, 0.5);
  EXPECT_DOUBLE_EQ(load_over_two_seconds(4, 4, 9).delay_share, 0) << "it waited for itself";
  EXPECT_DOUBLE_EQ(load_over_two_seconds(40, 2, 0).delay_share, 0) << "there were cores to spare";
  EXPECT_DOUBLE_EQ(load_over_two_seconds(40, 2, 0).other_cores, 19);
}

TEST(HostLoad, TheTimeOfAWorkerThatHasGoneIsNotTheOthers) {
  EXPECT_DOUBLE_EQ(load_over_two_seconds(4, -3, 1).other_cores, 0);
}

}  // namespace
}  // namespace partune::tuner

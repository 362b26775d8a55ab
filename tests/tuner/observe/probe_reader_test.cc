#include "tuner/observe/probe_reader.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

namespace partune::tuner {
namespace {

// Of two workers, each of which takes 8 samples in half a second.
std::optional<ProbeReader::Step> read_first_step(ProbeReader& reader, double squares_of_second) {
  for (const int rank : {0, 1})
    reader.read(
        fmt::format(R"({{"facts": {{"optimizer": true}}, "rank": {}, "workers": 2}})", rank));
  const auto line = [](int rank, double squares) {
    return fmt::format(
        R"({{"step": 1, "samples": 8, "tokens": 60, "positions": 80, "passes": 1, "seconds": 0.5,)"
        R"( "squares": {}, "reserved_mib": {}, "rank": {}, "workers": 2}})",
        squares, 100 + rank, rank);
  };
  EXPECT_FALSE(reader.read(line(0, 9)));
  return reader.read(line(1, squares_of_second));
}

TEST(ProbeReader, AStepIsThatOfAllWorkers) {
  ProbeReader reader(1);
  const ProbeReader::Step step = read_first_step(reader, 9).value();
  EXPECT_EQ(step.samples_per_s, 32);
  EXPECT_EQ(step.reserved_mib, 101);
  const search::Probed seen = reader.summary().value();
  EXPECT_EQ(seen.tokens_per_step, 120);
  EXPECT_EQ(seen.padding_share, 0.25);
  EXPECT_EQ(seen.norm.at(0).value, 3);
}

TEST(ProbeReader, ShardsAddUpToOneNorm) {
  ProbeReader reader(1);
  read_first_step(reader, 16);
  EXPECT_EQ(reader.summary().value().norm.at(0).value, 5);
}

TEST(ProbeReader, WorkersThatShareAModelShareItsSamples) {
  ProbeReader reader(2);
  EXPECT_EQ(read_first_step(reader, 16).value().samples_per_s, 16);
  EXPECT_TRUE(reader.summary().value().norm.empty());
}

TEST(ProbeReader, OtherLinesAreIgnored) {
  ProbeReader reader(1);
  for (const char* line : {"", "[]", "{", R"({"step": "x", "rank": 0, "workers": 1})"})
    EXPECT_FALSE(reader.read(line));
  EXPECT_FALSE(reader.summary());
}

}  // namespace
}  // namespace partune::tuner

#include "search/strategy/ranking.h"

#include <gtest/gtest.h>

namespace partune::search {
namespace {

class RankingTest : public testing::Test {
 protected:
  void add(int micro_batch, const Result& result, Purpose purpose = Purpose::kSearch) {
    const auto id = static_cast<std::int64_t>(history_.size()) + 1;
    history_.push_back({id, Config().set(Dim::kMicroBatch, micro_batch), purpose, result});
  }
  void add_ok(int micro_batch, double score, double memory_mib = 100,
              Purpose purpose = Purpose::kSearch) {
    add(micro_batch, {.outcome = Outcome::kOk, .score = score, .peak_memory_mib = memory_mib},
        purpose);
  }
  Ranking rank() const { return rank_candidates(history_, goal_); }
  int winner() const { return rank().standings.at(0).config[Dim::kMicroBatch]; }

  History history_;
  Goal goal_;
};

TEST_F(RankingTest, OnlySuccessesStand) {
  add(1, {.outcome = Outcome::kOom});
  history_.push_back({.trial_id = 2});
  EXPECT_TRUE(rank().standings.empty());
}

TEST_F(RankingTest, FollowsTheDirection) {
  add_ok(1, 100);
  add_ok(2, 125);
  EXPECT_EQ(winner(), 2);
  EXPECT_DOUBLE_EQ(rank().margin->lead, 0.25);
  goal_.direction = Direction::kMinimize;
  EXPECT_EQ(winner(), 1);
  EXPECT_DOUBLE_EQ(rank().margin->lead, 0.25);
  EXPECT_GT(*rank().margin->low, 0.2);
  EXPECT_FALSE(rank().margin->tie);
}

TEST_F(RankingTest, OneWildRepeatDoesNotDecide) {
  for (const double score : {400, 100, 101, 99, 100}) add_ok(1, score);
  for (const double score : {110, 111, 109}) add_ok(2, score);
  EXPECT_EQ(winner(), 2);
  EXPECT_EQ(rank().standings[0].trial_ids.size(), 3U);
  EXPECT_EQ(rank().standings[0].typical_trial_id, 6);
}

TEST_F(RankingTest, NoisyRepeatsWidenTheInterval) {
  add_ok(1, 100);
  add_ok(2, 95);
  EXPECT_FALSE(rank().margin->tie);
  add_ok(3, 50);
  add_ok(3, 56);
  EXPECT_TRUE(rank().margin->tie);
}

TEST_F(RankingTest, FailingOnARepeatLosesTheLead) {
  add(1, {.outcome = Outcome::kOom});
  add_ok(1, 100);
  add_ok(2, 120);
  add(2, {.outcome = Outcome::kCommError});
  EXPECT_EQ(winner(), 2);
  add(2, {.outcome = Outcome::kOom}, Purpose::kRunOff);
  EXPECT_EQ(winner(), 1);
  EXPECT_TRUE(rank().standings[1].failed_on_repeat);
  EXPECT_FALSE(rank().margin);
}

TEST_F(RankingTest, RespectsTheMemoryLimit) {
  add_ok(1, 100, 70);
  add_ok(2, 120, 80);
  goal_.memory_limit_mib = 80;
  EXPECT_EQ(winner(), 1);
  goal_.memory_limit_mib = 60;
  EXPECT_EQ(winner(), 1);
  EXPECT_FALSE(rank().standings[0].within_memory_limit);
}

TEST_F(RankingTest, HeadroomDecidesOnlyAfterARunOff) {
  add_ok(1, 100.0, 90);
  add_ok(2, 99.8, 60);
  add_ok(3, 97.0, 10);
  EXPECT_EQ(winner(), 1);
  add_ok(1, 100.3, 90, Purpose::kRunOff);
  add_ok(2, 100.1, 60, Purpose::kRunOff);
  add_ok(3, 97.2, 10, Purpose::kRunOff);
  EXPECT_EQ(winner(), 2);
  EXPECT_TRUE(rank().margin->tie);
}

}  // namespace
}  // namespace partune::search

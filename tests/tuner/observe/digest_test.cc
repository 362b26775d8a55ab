#include "tuner/observe/digest.h"

#include <gmock/gmock.h>

#include "tests/tuner/observe/watched_trial.h"

namespace partune::tuner {
namespace {

class TwoNodes : public testing::Test {
 protected:
  // The other node launched 100 s earlier by its own clock.
  TwoNodes() { other_.now_s = 100; }

  void send() {
    first_.now_s = other_.now_s - 100;
    const std::string text = to_json_text(other_.observer.take_digest(other_.now_s));
    first_.observer.absorb(parse_digest(text), first_.now_s);
  }

  WatchedTrial first_{{.early_stop = true, .hang_detection = true}};
  WatchedTrial other_;
};

TEST_F(TwoNodes, ScoreAndMemoryComeFromAnyNode) {
  first_.print(1, "peak_memory_mib: 200");
  while (!first_.advice_after(0)) {
    other_.train(1, 100, "peak_memory_mib: 300");
    send();
  }
  EXPECT_EQ(first_.advice_after(0), StopReason::kScoreTight);
  const search::Result result = first_.finish().result;
  EXPECT_NEAR(result.score.value(), 100, 1e-9);
  EXPECT_EQ(result.peak_memory_mib, 300);
  EXPECT_EQ(result.startup_s, 1);
}

TEST_F(TwoNodes, ADigestHoldsOnlyWhatIsNew) {
  other_.train(50);
  other_.print(1, "starting");
  send();
  EXPECT_TRUE(other_.observer.take_digest(0).empty());
  other_.train(1);
  const Digest digest = other_.observer.take_digest(0);
  EXPECT_EQ(digest.readings.size(), 1);
  EXPECT_EQ(digest.ranks.size(), 1);
}

TEST_F(TwoNodes, AnOomElsewhereWinsThoughItArrivesAfterTheStop) {
  first_.die(0, kPeerGone);
  first_.stop(StopReason::kWorkerFailed);
  other_.now_s += 1;
  other_.die(9, kCudaOom);
  send();
  EXPECT_EQ(first_.judgement(), "oom/gpu_oom/9");
}

TEST_F(TwoNodes, RanksThatLosePeersToOurStopAreNoFailure) {
  other_.train(6);
  send();
  first_.stop(StopReason::kScoreTight);
  other_.train(1, 900);
  other_.die(9, kPeerGone);
  send();
  EXPECT_EQ(first_.judgement(), "ok");
  EXPECT_EQ(first_.values().size(), 6);
}

TEST_F(TwoNodes, PausesAndExitsElsewhereCount) {
  other_.train(4);
  other_.print(0, "Saving model checkpoint to out/4");
  send();
  EXPECT_EQ(first_.advice_after(500), std::nullopt);
  other_.exit(0, 3);
  send();
  EXPECT_EQ(first_.advice_after(0), StopReason::kWorkerFailed);
  EXPECT_EQ(first_.finish().evidence.exit_code, 3);
}

TEST_F(TwoNodes, NamesSeenElsewhereAreListed) {
  other_.print(9, "step 1 | tokens_per_sec: 5");
  other_.exit(9, 0);
  send();
  EXPECT_THAT(first_.finish().metric_names_seen, testing::Contains("tokens_per_sec"));
}

TEST(Digest, RefusesWhatWeDoNotWrite) {
  EXPECT_EQ(
      parse_digest("[3,[2,[[0,0,0,7,3,1.5,2,false,false,false]],[],[],[],[]]]").readings.at(0).step,
      7);
  const std::string refused[] = {
      "",
      "{}",
      "[1,[0,[],[],[],[]]]",
      "[3,[0,[],[],[]]]",
      "[3,[null,[],[],[],[],[]]]",
      "[3,[1e999,[],[],[],[],[]]]",
      "[3,[0,[],[],[3],[],[]]]",
      "[3,[0,[[9,0,0,7,3,1.5,2,false,false,false]],[],[],[],[]]]",
      "[3,[0,[[0,0,0,-7,3,1.5,2,false,false,false]],[],[],[],[]]]",
      "[3,[0,[[0,0,0,7,4294967296,1.5,2,false,false,false]],[],[],[],[]]]",
      std::string(100000, '['),
      to_json_text({.ranks = {{.exit_code = 1}}})};
  for (const std::string& text : refused) {
    EXPECT_THROW(parse_digest(text), std::runtime_error) << text.substr(0, 80);
  }
}

TEST(Digest, MakesTextPrintable) {
  EXPECT_EQ(parse_digest(to_json_text({.names = {"a\x1b"}})).names.at(0), "a\uFFFD");
}

}  // namespace
}  // namespace partune::tuner

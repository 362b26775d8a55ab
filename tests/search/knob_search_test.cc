#include <gtest/gtest.h>

#include "tests/search/synthetic_knobs.h"

namespace partune::search {
namespace {

bool has(const Config& config, const char* knob) { return !is_null(config.get(knob)); }

Knob micro_batch_knob(std::size_t own) {
  return {.name = "micro",
          .values = {std::int64_t{1}, std::int64_t{2}, std::int64_t{4}, std::int64_t{8},
                     std::int64_t{16}},
          .own = own,
          .chance = 0.9,
          .gain = 0.2,
          .risk = 0.3,
          .memory = 1};
}

TEST(KnobSearch, FindsThreeOfTwelveWithinFifteenTrials) {
  int found = 0;
  for (unsigned seed = 0; seed < 20; ++seed) {
    SyntheticKnobs job(seed);
    KnobSweep sweep(switches(12));
    sweep.run([&](const Config& config) { return job.measured(config, 0.01); }, 15);
    found += job.share_of_best(sweep.winner()) >= 0.97;
  }
  EXPECT_GE(found, 18);
}

TEST(KnobSearch, GivesUpSoonWhereNothingHelps) {
  KnobSweep sweep(switches(30));
  sweep.run([](const Config& /*config*/) { return 100; });
  EXPECT_LE(sweep.history.size(), 10U);
  EXPECT_EQ(sweep.winner(), Config());
}

TEST(KnobSearch, TheWinnerHasNoIdleKnob) {
  KnobSweep sweep(switches(2));
  sweep.problem.knobs[1].gain = 0.01;
  sweep.run([](const Config& config) { return has(config, "k0") ? 130 : 100; });
  EXPECT_EQ(sweep.winner().summary(), "k0=True");
}

TEST(KnobSearch, FindsTheLargestMicroBatchThatFits) {
  KnobSweep sweep({micro_batch_knob(0)});
  sweep.run([](const Config& config) {
    const double micro = as_number(config.get("micro")).value_or(1);
    return micro > 4 ? 0 : micro / (micro + 2);
  });
  EXPECT_EQ(sweep.winner().summary(), "micro=4");
}

TEST(KnobSearch, MakesRoomIfTheUsersSettingsDoNotFit) {
  KnobSweep sweep({micro_batch_knob(4)});
  sweep.run([](const Config& config) {
    const double micro = as_number(config.get("micro")).value_or(16);
    return micro > 4 ? 0 : micro;
  });
  EXPECT_EQ(sweep.winner().summary(), "micro=4");
}

TEST(KnobSearch, ACandidateThatRanOutOfMemoryIsTriedAgainOnceSomeIsFreed) {
  KnobSweep sweep(
      {{.name = "segments", .values = {false, true}, .part = Knob::Part::kMemory, .memory = -1}});
  sweep.problem.model.global_batch_size = 2;
  sweep.problem.candidates = {Config().set(Dim::kMicroBatch, 1), Config().set(Dim::kMicroBatch, 2)};
  sweep.problem.baseline = sweep.problem.candidates.front();
  sweep.run([](const Config& config) {
    return config[Dim::kMicroBatch] == 1 ? 100 : has(config, "segments") ? 150 : 0;
  });
  EXPECT_EQ(sweep.winner().summary(), "dp1 mp1 pp1 mbs2 segments=True");
}

TEST(KnobSearch, AKnobIsTriedOnlyIfItsPartOfTheStepIsWorthIt) {
  for (const double share : {0.01, 0.5}) {
    KnobSweep sweep({{.name = "workers", .values = {false, true}, .part = Knob::Part::kData},
                     {.name = "packing",
                      .values = {false, true},
                      .part = Knob::Part::kPadding,
                      .changes = "order"}});
    sweep.training_of = [&](const Config& /*config*/) {
      return Training{Probed{.padding_share = share, .data_wait_share = share}};
    };
    sweep.run([](const Config& /*config*/) { return 100; });
    const auto trials_with = [&](const char* knob) {
      return std::ranges::count_if(sweep.history, [&](const Observation& each) {
        return each.purpose == Purpose::kSearch && has(each.config, knob);
      });
    };
    EXPECT_EQ(trials_with("workers") > 0, share > 0.1);
    EXPECT_EQ(trials_with("packing"), share > 0.1 ? 1 : 0);
  }
}

TEST(KnobSearch, PaddingIsTakenFromTheMicroBatchThatWouldThenLead) {
  for (const bool is_allowed : {false, true}) {
    KnobSweep sweep({{.name = "packing",
                      .values = {false, true},
                      .part = Knob::Part::kPadding,
                      .changes = "order"}});
    if (is_allowed) sweep.problem.goal.allowed = {"order"};
    sweep.problem.model.global_batch_size = 2;
    sweep.problem.candidates = {Config().set(Dim::kMicroBatch, 1),
                                Config().set(Dim::kMicroBatch, 2)};
    sweep.problem.baseline = sweep.problem.candidates.front();
    const auto is_padded = [](const Config& config) {
      return config[Dim::kMicroBatch] == 2 && !has(config, "packing");
    };
    sweep.training_of = [&](const Config& config) {
      return Training{Probed{.padding_share = is_padded(config) ? 0.5 : 0}};
    };
    sweep.run([&](const Config& config) {
      return config[Dim::kMicroBatch] == 1 ? 100 : is_padded(config) ? 90 : 170;
    });
    EXPECT_EQ(sweep.history.at(2).config.summary(), "dp1 mp1 pp1 mbs2 packing=True");
  }
}

KnobSweep with_micro_batches(std::vector<Knob> knobs) {
  KnobSweep sweep(std::move(knobs));
  sweep.problem.model.global_batch_size = 16;
  sweep.problem.candidates.clear();
  for (const int size : {1, 2, 4, 8, 16})
    sweep.problem.candidates.push_back(Config().set(Dim::kMicroBatch, size));
  sweep.problem.baseline = sweep.problem.candidates.front();
  return sweep;
}

TEST(KnobSearch, HarmlessKnobsShareTheirTrialWithACandidate) {
  for (const double risk : {0.05, 0.4}) {
    KnobSweep sweep = with_micro_batches({{.name = "k", .values = {false, true}, .risk = risk}});
    sweep.run([](const Config& config) { return config[Dim::kMicroBatch] + has(config, "k"); });
    EXPECT_TRUE(has(sweep.history.at(1).config, "k"));
    EXPECT_EQ(sweep.history.at(1).config[Dim::kMicroBatch] > 1, risk < 0.1);
  }
}

TEST(KnobSearch, AFailureOfBothIsBlamedOnNeither) {
  for (const bool is_knob_broken : {false, true}) {
    KnobSweep sweep = with_micro_batches(switches(1));
    sweep.run([&](const Config& config) -> double {
      if (is_knob_broken ? has(config, "k0") : config[Dim::kMicroBatch] > 1) return -1;
      return config[Dim::kMicroBatch] + (has(config, "k0") ? 1 : 0);
    });
    EXPECT_EQ(sweep.winner().summary(),
              is_knob_broken ? "dp1 mp1 pp1 mbs16" : "dp1 mp1 pp1 mbs1 k0=True");
  }
}

TEST(KnobSearch, KnobsThatExplainTheWholeGainAreTriedOnTheUsersCandidate) {
  KnobSweep sweep =
      with_micro_batches({{.name = "k", .values = {false, true}, .chance = 0.9, .gain = 0.3}});
  sweep.run([](const Config& config) {
    return (config[Dim::kMicroBatch] == 1 ? 100 : 85) * (has(config, "k") ? 1.4 : 1);
  });
  EXPECT_EQ(sweep.winner().summary(), "dp1 mp1 pp1 mbs1 k=True");
}

TEST(KnobSearch, MeasuredPaddingLeadsToASmallerMicroBatch) {
  const auto first_micro_batch = [](const Curve& widths) {
    KnobSweep sweep = with_micro_batches(switches(1));
    sweep.problem.hardware.is_cpu = true;
    sweep.training_of = [&](const Config& /*config*/) {
      return Training{Probed{.widths = widths}};
    };
    sweep.run([](const Config& /*config*/) { return 100; }, 2);
    return sweep.history.at(1).config[Dim::kMicroBatch];
  };
  EXPECT_LT(first_micro_batch({{1, 500}, {4, 1000}, {16, 2000}}), first_micro_batch({}));
}

TEST(KnobSearch, ASlowStartIsNotTriedForAShortTraining) {
  for (const double training_s : {60.0, 1e6}) {
    KnobSweep sweep({{.name = "compile", .values = {false, true}, .start_up_s = 60}});
    sweep.problem.goal.planned_seconds = training_s;
    sweep.run([](const Config& config) { return has(config, "compile") ? 120 : 100; });
    EXPECT_EQ(has(sweep.winner(), "compile"), training_s > 100);
  }
}

}  // namespace
}  // namespace partune::search

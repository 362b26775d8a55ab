#include "tuner/sweep/accidents.h"

#include <gtest/gtest.h>

namespace partune::tuner {
namespace {

TEST(Accidents, UnlistedMemoryIsTheJobsOwnOnceARetryShowsItToo) {
  std::vector<storage::Trial> trials;
  const auto runs_again = [&](double unlisted_mib) {
    storage::Trial trial{.id = std::ssize(trials) + 1};
    if (trial.id > 1 && trials.back().set_aside) trial.retry_of = trial.id - 1;
    trials.push_back(trial);
    trial.result = {.outcome = search::Outcome::kOom, .cause = search::Cause::kGpuOom};
    trial.evidence = {.unlisted_memory_mib = unlisted_mib, .flags = {storage::Flag::kDisturbed}};
    claim_own_memory(trial, trials);
    trial.set_aside = deserves_retry(trial, trials);
    trials.back() = trial;
    EXPECT_NE(trial.result.value_or(search::Result{}).device_oom, trial.set_aside);
    return trial.set_aside;
  };
  EXPECT_TRUE(runs_again(6000));
  EXPECT_FALSE(runs_again(6100));
  EXPECT_FALSE(runs_again(5000));
  EXPECT_TRUE(runs_again(40000));
}

}  // namespace
}  // namespace partune::tuner

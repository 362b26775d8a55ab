#include "launcher/cluster/slurm.h"

#include <gmock/gmock.h>

#include <set>

#include "launcher/options.h"

namespace partune::launcher {
namespace {

using testing::ElementsAre;

TEST(SlurmNodeList, ExpandsRangesInOrderWithTheirWidths) {
  EXPECT_THAT(expand_node_list("gpu[08-10,3],login"),
              ElementsAre("gpu08", "gpu09", "gpu10", "gpu3", "login"));
  EXPECT_THAT(expand_node_list("n[9-10]"), ElementsAre("n9", "n10"));
  EXPECT_THAT(expand_node_list("r[1-2]n[1,4]-ib"),
              ElementsAre("r1n1-ib", "r1n4-ib", "r2n1-ib", "r2n4-ib"));
  EXPECT_EQ(expand_node_list("n[1-65536]").size(), 65536);
}

TEST(SlurmNodeList, RefusesWhatIsMalformedOrHuge) {
  for (const char* list :
       {"", ",", "n[", "n]", "n[]", "n[2-1]", "n[a]", "n[1-]", "n[[1]]", "n[0-2147483647]",
        "n[1-99999999999]", "a[1-999]b[1-999]", "a[1-65536],b"}) {
    EXPECT_THROW(expand_node_list(list), UsageError) << list;
  }
}

Settings in_step(int job, int step, const Environment& more = {}) {
  Environment environment{{"SLURM_JOB_ID", std::to_string(job)},
                          {"SLURM_STEP_ID", std::to_string(step)},
                          {"SLURM_STEP_NODELIST", "n[1-2]"},
                          {"SLURM_NODEID", "1"}};
  overlay(environment, more);
  Settings settings;
  apply_slurm(settings, environment);
  return settings;
}

TEST(SlurmStep, NeighbouringJobsAndStepsShareNoPort) {
  std::set<std::string> masters;
  for (int job = 67000000; job < 67000100; ++job) {
    for (int step = 0; step < 20; ++step) masters.insert(in_step(job, step).text("master"));
  }
  EXPECT_EQ(masters.size(), 2000);
  EXPECT_EQ(in_step(1, 0, {{"SLURM_STEP_RESV_PORTS", "12000-12003"}}).text("master"), "n1:12000");
}

TEST(SlurmStep, ARequeuedJobHasAnIdOfItsOwn) {
  EXPECT_EQ(in_step(7, 2).text("job_id"), "slurm-7.2");
  EXPECT_EQ(in_step(7, 2, {{"SLURM_RESTART_COUNT", "1"}}).text("job_id"), "slurm-7.2-1");
}

}  // namespace
}  // namespace partune::launcher

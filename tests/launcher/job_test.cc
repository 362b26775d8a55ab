#include "launcher/process/job.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "launcher/process/descriptor.h"
#include "launcher/process/log_tail.h"
#include "launcher/process/signals.h"
#include "tests/launcher/scratch.h"

namespace partune::launcher {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

class JobTest : public ScratchTest {
 protected:
  Worker shell(const std::string& script, const std::string& log = "log") const {
    return {.argv = {"sh", "-c", script}, .log = folder / log};
  }

  static std::vector<WorkerExit> run_to_end(Job& job) {
    std::vector<WorkerExit> exits;
    EXPECT_TRUE(eventually([&] {
      for (const WorkerExit& exit : job.poll()) exits.push_back(exit);
      return job.finished();
    }));
    return exits;
  }

  LaunchOptions options{.environment = {{"PATH", "/usr/bin:/bin"}}};
};

TEST_F(JobTest, TellsCodesFromSignalsAndFromItsOwnStop) {
  Job job(std::vector{shell("exit 9"), shell("kill -9 $$"), shell("exec sleep 1000")}, options);
  std::vector<WorkerExit> exits;
  ASSERT_TRUE(eventually([&] {
    for (const WorkerExit& exit : job.poll()) exits.push_back(exit);
    return exits.size() == 2;
  }));
  EXPECT_THAT(exits, testing::UnorderedElementsAre(FieldsAre(0, 9, false, false),
                                                   FieldsAre(1, -9, false, false)));
  EXPECT_FALSE(job.finished());
  job.stop(1000);
  EXPECT_THAT(run_to_end(job), ElementsAre(FieldsAre(2, -SIGTERM, true, false)));
}

// A process that its debugger does not collect looks to its parent like one stuck in a driver.
TEST_F(JobTest, GivesUpOnAProcessThatOutlivesTheKill) {
  options.environment["PARTUNE_DRIVER_WAIT"] = "0.2";
  for (const auto end : {&Job::stop, &Job::wind_down}) {
    Job job(std::vector{shell("exec sleep 1000")}, options);
    std::vector<pid_t> pids;
    ASSERT_TRUE(eventually([&] { return (pids = job.process_ids()).size() == 1; }));
    if (ptrace(PTRACE_SEIZE, pids[0], 0, 0) != 0) GTEST_SKIP() << "ptrace is not allowed";
    (job.*end)(0);
    EXPECT_THAT(run_to_end(job), ElementsAre(FieldsAre(0, -SIGKILL, true, false)));
    EXPECT_THAT(job.stuck(), HasSubstr("(pid " + std::to_string(pids[0]) + ")"));
    waitpid(pids[0], nullptr, __WALL);
  }
}

TEST_F(JobTest, AMissingProgramExitsWith127) {
  Job job(std::vector<Worker>{{.argv = {"no-such-program"}, .log = folder / "a/b/log"}}, options);
  EXPECT_THAT(run_to_end(job), ElementsAre(FieldsAre(0, 127, false, false)));
  EXPECT_THAT(read("a/b/log"), HasSubstr("cannot start no-such-program: No such file"));
}

TEST_F(JobTest, DestructionEndsItsOwnTreeAndNoOther) {
  const Worker stubborn = shell("trap '' TERM; setsid sleep 1000 & exec sleep 1000");
  Job other(std::vector{stubborn}, options);
  std::vector<pid_t> pids;
  {
    const Job job(std::vector{stubborn}, options);
    ASSERT_TRUE(eventually([&] { return (pids = job.process_ids()).size() == 2; }));
  }
  for (const pid_t pid : pids) EXPECT_NE(kill(pid, 0), 0);
  EXPECT_TRUE(eventually([&] { return other.process_ids().size() == 2; }));
  other.stop(1000);
  other.stop(0);
  EXPECT_THAT(run_to_end(other), ElementsAre(FieldsAre(0, -SIGKILL, true, false)));
}

TEST_F(JobTest, NoticesTheDeathOfItsKeeper) {
  Job job(std::vector{shell("kill -9 $PPID; exec sleep 1000")}, options);
  EXPECT_THAT(run_to_end(job), ElementsAre(FieldsAre(0, -SIGKILL, false, true)));
}

TEST_F(JobTest, HoldsNoneOfOurDescriptorsOpen) {
  int ends[2];
  ASSERT_EQ(pipe2(ends, O_NONBLOCK), 0);
  const Descriptor reader(ends[0]);
  const int above_the_jobs_own = fcntl(ends[1], F_DUPFD, 200);
  const Job job(std::vector{shell("exec sleep 1000")}, options);
  close(ends[1]);
  close(above_the_jobs_own);
  char byte = 0;
  EXPECT_TRUE(eventually([&] { return ::read(reader.get(), &byte, 1) == 0; }));
}

TEST_F(JobTest, JobsStartFromManyThreadsAtOnce) {
  std::vector<std::jthread> threads;
  for (int code = 1; code <= 4; ++code) {
    threads.emplace_back([&, code] {
      for (int round = 0; round < 20; ++round) {
        Job job(std::vector{shell("exit " + std::to_string(code))}, options);
        EXPECT_THAT(run_to_end(job), ElementsAre(FieldsAre(0, code, false, false)));
      }
    });
  }
}

TEST_F(JobTest, LogTailFollowsGrowthAndTruncation) {
  LogTail tail(folder / "log", 2);
  std::string seen;
  const auto append = [&](std::string_view bytes) { seen += bytes; };
  EXPECT_TRUE(tail.read(append));
  std::ofstream(folder / "log") << "abcdefg";
  EXPECT_FALSE(tail.read(append, 3));
  EXPECT_EQ(seen, "cde");
  EXPECT_TRUE(tail.read(append));
  std::ofstream(folder / "log") << "x";
  EXPECT_TRUE(tail.read(append));
  EXPECT_EQ(seen, "cdefgx");
}

TEST(SignalQueue, NestedQueuesShareSignals) {
  SignalQueue outer;
  {
    const SignalQueue inner;
  }
  raise(SIGTERM);
  outer.wait({}, 1000);
  EXPECT_EQ(SignalQueue().take(), SIGTERM);
  EXPECT_EQ(outer.take(), std::nullopt);
}

}  // namespace
}  // namespace partune::launcher

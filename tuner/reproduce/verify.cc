#include "tuner/reproduce/verify.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <map>
#include <system_error>

#include "launcher/process/log_tail.h"
#include "launcher/process/signals.h"
#include "launcher/text.h"
#include "tuner/input_error.h"
#include "tuner/report/wording.h"
#include "tuner/sweep/circumstances.h"
#include "tuner/text.h"
#include "tuner/trial/observer.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr double kPollS = 0.02;
constexpr std::uint64_t kMostBytesAtOnce = 4 << 20;
constexpr int kSignalBase = 128;

// In a process of its own, so that the launcher needs no notion of trials: a TERM stops the job, on
// all its nodes.
pid_t start_launcher(const launcher::LaunchOptions& options,
                     const launcher::CommandForNode& command) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0)
    throw std::system_error(errno, std::generic_category(), "cannot start the launcher");
  if (child > 0) return child;
  setpgid(0, 0);  // a Ctrl-C must reach it once, through us
  std::signal(SIGTTOU, SIG_IGN);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  dup2(STDERR_FILENO, STDOUT_FILENO);  // stdout is for the verdict
  int exit_code = 1;
  try {
    exit_code = launcher::launch(options, command);
  } catch (const std::exception& error) {
    warn(error.what());
  }
  std::fflush(nullptr);
  _exit(exit_code);
}

class Watch {
 public:
  Watch(storage::Run run, fs::path log_dir)
      : log_dir_(std::move(log_dir)),
        observer_({run.metric_name, run.settings[kMetricRegexSetting]},
                  {.direction = run.goal.direction,
                   .time_limit_s = launcher::to_double(run.settings[kTimeLimitSetting])
                                       .value_or(TrialPolicy{}.time_limit_s),
                   .early_stop = run.settings.contains(kEarlyStopSetting),
                   .on_cpu = run.hardware.is_cpu}) {}

  // Returns the launcher's exit code.
  int follow(pid_t launcher) {
    launcher::SignalQueue signals;
    int status = 0;
    while (waitpid(launcher, &status, WNOHANG) == 0) {
      const bool has_read_all = read_logs(kMostBytesAtOnce);
      if (const std::optional<int> taken = signals.take()) {
        signal_ = taken;
        stop(StopReason::kInterrupted);
        kill(launcher, SIGTERM);
      } else if (const auto reason = has_stopped_ || tails_.empty()
                                         ? std::nullopt
                                         : observer_.advice(elapsed_s())) {
        stop(*reason);
        kill(launcher, SIGTERM);
      }
      if (has_read_all) signals.wait({}, kPollS);
    }
    read_logs(UINT64_MAX);
    return WIFEXITED(status) ? WEXITSTATUS(status) : kSignalBase + WTERMSIG(status);
  }

  Verdict verdict(int exit_code, bool has_remote_nodes) {
    // Another node has seen enough, and stopped the job.
    if (has_remote_nodes && exit_code == kSignalBase + SIGTERM) stop(StopReason::kTimeLimit);
    const int worker_code = exit_code > kSignalBase ? kSignalBase - exit_code : exit_code;
    for (const auto& tail : tails_) observer_.worker_exited(tail.first, worker_code, elapsed_s());
    return observer_.finish(elapsed_s(), {});
  }

  std::optional<int> signal() const { return signal_; }

 private:
  double elapsed_s() const {
    return std::chrono::duration<double>(Clock::now() - started_).count();
  }

  void stop(StopReason reason) {
    read_logs(UINT64_MAX);
    if (!has_stopped_) observer_.stopping(reason, elapsed_s());
    has_stopped_ = true;
  }

  void find_logs() {
    if (tails_.empty())
      started_ = Clock::now();  // waiting for other nodes is not part of the trial
    std::error_code not_yet;
    for (const fs::directory_entry& entry : fs::directory_iterator(log_dir_, not_yet)) {
      const fs::path& path = entry.path();
      if (path.stem() != "workerlog" || !path.has_extension()) continue;
      if (const auto rank = launcher::to_int(path.extension().string().substr(1)))
        tails_.try_emplace(*rank, path);
    }
  }

  bool read_logs(std::uint64_t most_bytes_each) {
    find_logs();
    bool has_read_all = true;
    for (auto& tail : tails_) {
      const auto feed = [&](std::string_view bytes) {
        observer_.feed(tail.first, bytes, elapsed_s());
      };
      has_read_all &= tail.second.read(feed, most_bytes_each);
    }
    return has_read_all;
  }

  fs::path log_dir_;
  TrialObserver observer_;
  std::map<int, launcher::LogTail> tails_;  // by rank
  Clock::time_point started_;
  bool has_stopped_ = false;
  std::optional<int> signal_;
};

int announce(const std::string& verdict, int exit_code) {
  fmt::print("{}\n", printable(verdict));
  return exit_code;
}

}  // namespace

void check_verifiable(const Recipe& recipe) {
  if (recipe.standing || (recipe.trial.result && recipe.trial.result->score)) return;
  throw InputError(fmt::format(
      "--verify: trial {} has no score to hold a new one against; leave the flag out to run it",
      recipe.trial.id));
}

int verify(const Recipe& recipe, const launcher::LaunchOptions& options,
           const launcher::CommandForNode& command, double tolerance) {
  const bool has_remote_nodes = launcher::job_shape(options).has_remote_nodes;
  Watch watch(recipe.run, options.log_dir);
  const int exit_code = watch.follow(start_launcher(options, command));
  if (watch.signal()) return kSignalBase + *watch.signal();
  const Verdict verdict = watch.verdict(exit_code, has_remote_nodes);
  const search::Result& result = verdict.result;
  if (has_remote_nodes && result.outcome == search::Outcome::kNoMetric) {
    return announce(
        "No worker of this node printed the metric; the verdict is with the node that did.", 0);
  }
  if (result.outcome != search::Outcome::kOk || !result.score) {
    return announce(
        fmt::format("Not verified: the outcome is {} ({}). The logs are in {}",
                    to_string(result.outcome),
                    verdict.evidence.empty() ? result.cause : verdict.evidence, options.log_dir),
        1);
  }
  const double recorded = recipe.standing ? recipe.standing->score : *recipe.trial.result->score;
  const double change = search::margin_between({.score = *result.score}, {.score = recorded},
                                               recipe.run.goal.direction)
                            .lead;
  const bool is_within = std::abs(change) <= tolerance;
  return announce(
      fmt::format("{}: {} {} against {} on record; {} is {} the tolerance of {:g}%",
                  is_within ? "Verified" : "Not verified",
                  format_score(*result.score, result.score_error), recipe.run.metric_name,
                  format_number(recorded), format_change(change), is_within ? "within" : "outside",
                  100 * tolerance),
      is_within ? 0 : 1);
}

}  // namespace partune::tuner

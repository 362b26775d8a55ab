#include "launcher/process/keeper.h"

#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <map>
#include <set>

#include "launcher/deadline.h"
#include "launcher/process/descendants.h"
#include "launcher/process/descriptor.h"
#include "launcher/process/helper_process.h"
#include "launcher/process/leftovers.h"
#include "launcher/process/proc_files.h"
#include "launcher/process/tracer.h"

namespace partune::launcher {
namespace {

constexpr double kKillRepeatS = 0.05;
constexpr double kDetachingS = 1;  // `setsid upload &` may be a script's last line
constexpr double kBurstGapS = 60e-6;
constexpr double kLongestYieldS = 2e-3;
constexpr double kCrowdingS = 0.2;
constexpr int kMostEventsInARow = 256;  // a busy tree must not keep us from our orders

Program program_in(std::string_view texts, std::size_t word_count) {
  std::vector<std::string> all;
  for (; !texts.empty(); texts.remove_prefix(all.back().size() + 1))
    all.emplace_back(texts.substr(0, texts.find('\0')));
  const auto variables = all.begin() + 1 + word_count;
  return {all.front(), {all.begin() + 1, variables}, {variables, all.end()}};
}

Descriptor child_signal_descriptor() {
  std::signal(SIGCHLD, SIG_DFL);  // if ignored, the kernel would discard the exit codes
  sigset_t child_signal;
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  return Descriptor(signalfd(-1, &child_signal, SFD_CLOEXEC | SFD_NONBLOCK));
}

class Keeper {
 public:
  Keeper(int channel, const Tracing& tracing, double kill_wait_s)
      : channel_(channel), kill_wait_s_(kill_wait_s) {
    if (tracing.is_wanted()) tracer_.emplace(tracing, [this] { return is_told_to_stop(); });
  }

  void start(std::span<const Program> programs) {
    for (std::size_t index = 0; index < programs.size(); ++index) {
      if (const auto pid = tracer_ ? tracer_->start(programs[index]) : spawn(programs[index])) {
        running_[*pid] = index;
        started_.insert(*pid);
        report({.program = index, .started_pid = *pid});
      } else {
        report({.program = index, .code = kCannotStart});
      }
      close(programs[index].output_fd);
      if (programs[index].error_fd >= 0) close(programs[index].error_fd);
      reap();
    }
  }

  void keep(double leftover_grace_s) {
    while (reap()) {
      if (running_.empty() && !stopping_ && leftover_grace_s != kAwaitLeftovers)
        stop(leftover_grace_s);
      if (winding_down_ && !stopping_ && wind_down()) return;
      if (give_up_time_.passed() && !has_backlog_) {
        report_stuck();
        return;
      }
      if (kill_time_.passed()) {
        signal_everything(SIGKILL);
        note_kill();
        kill_time_ = Deadline(kKillRepeatS);  // a process may have left its group meanwhile
      }
      const Deadline next_look =
          winding_down_ ? std::min(kill_time_, Deadline(kKillRepeatS)) : kill_time_;
      std::array<pollfd, 2> watched{{{child_signals_.get(), POLLIN, 0}, {channel_, POLLIN, 0}}};
      const bool is_slowing = tracer_ && !has_backlog_ && tracer_->wants_another_look();
      poll(watched.data(), watched.size(),
           has_backlog_ ? 0
           : is_slowing ? 1
                        : next_look.poll_timeout_ms());
      if (watched[1].revents != 0) obey();
    }
  }

 private:
  struct WindingDown {
    double grace_s = 0;
    Deadline next_signal{kDetachingS};
    bool has_asked = false;  // with TERM
  };

  void report(const KeeperReport& message) const {
    send(channel_, &message, sizeof message, MSG_NOSIGNAL);
  }

  void report(const Leftover& leftover) const {
    KeeperReport message{.leftover_pid = leftover.pid,
                         .is_detached = leftover.is_detached,
                         .is_stuck = leftover.is_stuck};
    leftover.name.copy(message.name.data(), message.name.size() - 1);
    report(message);
  }

  void note_kill() { give_up_time_ = std::min(give_up_time_, Deadline(kill_wait_s_)); }

  // Zombies count: a process shows as one while any of its other threads is still in the kernel.
  void report_stuck() const {
    std::set<pid_t> spared;
    for (const Leftover& each : find_leftovers(started_)) {
      if (each.is_detached && !stopping_) spared.insert(each.pid);
    }
    for (const Descendant& process : descendants_of(getpid())) {
      if (spared.contains(process.pid)) continue;
      const std::string status_file = "/proc/" + std::to_string(process.pid) + "/status";
      report(Leftover{
          .pid = process.pid, .is_stuck = true, .name = field_in_proc(status_file, "Name")});
    }
    for (const auto& [pid, index] : running_)
      report({.program = index, .code = -SIGKILL, .after_stop = true});
  }

  pid_t reap_one(pid_t which) {
    int status = 0;
    const pid_t pid = waitpid(which, &status, WNOHANG | __WALL);
    if (pid <= 0) return pid;
    if (WIFSTOPPED(status)) {
      if (const auto held = tracer_ ? tracer_->stopped(pid, status) : std::nullopt) {
        KeeperReport message{.held_pid = pid};
        held->outside_listener.copy(message.outside_listener, sizeof message.outside_listener - 1);
        report(message);
      }
      burst_end_ = Deadline(kBurstGapS);
      return pid;
    }
    if (tracer_) tracer_->ended(pid);
    if (const auto program = running_.extract(pid)) {
      report({.program = program.mapped(),
              .code = WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status),
              .after_stop = stopping_ || winding_down_.has_value()});
    }
    return pid;
  }

  // Stopped calls come in bursts, and waking us up would cost more than handling one.
  pid_t reap_next() {
    pid_t pid = 0;
    while ((pid = reap_one(-1)) == 0 && !burst_end_.passed() && crowding_end_.passed()) {
      // On a busy core we get no turn for a whole time slice, where a sleeper would be woken at
      // once.
      const Deadline late(kLongestYieldS);
      sched_yield();
      if (late.passed()) crowding_end_ = Deadline(kCrowdingS);
    }
    return pid;
  }

  // Returns whether any descendant is left.
  bool reap() {
    // waitpid goes by age, but the pending signal remembers which child ended first.
    signalfd_siginfo first{};
    if (read(child_signals_.get(), &first, sizeof first) > 0) reap_one(first.ssi_pid);
    pid_t pid = 0;
    for (int count = 0; count < kMostEventsInARow && (pid = reap_next()) > 0;) ++count;
    has_backlog_ = pid > 0;
    return pid >= 0;
  }

  bool is_told_to_stop() const {
    KeeperOrder order;
    const ssize_t size = recv(channel_, &order, sizeof order, MSG_DONTWAIT | MSG_PEEK);
    return stopping_ || size == 0 || (size > 0 && order.signal == 0 && order.held_pid == 0);
  }

  void obey() {
    while (channel_ >= 0) {
      KeeperOrder order;
      const ssize_t size =
          recv(channel_, &order, sizeof order, MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC);
      if (size < 0 && errno == EAGAIN) return;
      std::string message(std::max<ssize_t>(size, 0), '\0');
      if (size <= 0 || recv(channel_, message.data(), message.size(), 0) != size) {
        channel_ = -1;
        stop(0);
      } else if (order.word_count > 0) {
        tracer_->replace(order.held_pid, program_in(message.substr(sizeof order), order.word_count),
                         order.ends_trace);
      } else if (order.held_pid != 0) {
        tracer_->resume(order.held_pid);
      } else if (order.spares_detached) {
        winding_down_ = WindingDown{.grace_s = order.grace_s};
      } else if (order.signal == 0) {
        stop(order.grace_s);
      } else {
        for (const auto& [pid, index] : running_)
          kill(order.is_for_groups ? -pid : pid, order.signal);
      }
    }
  }

  void stop(double grace_s) {
    kill_time_ = std::min(kill_time_, Deadline(grace_s));
    if (!std::exchange(stopping_, true) && grace_s > 0) signal_everything(SIGTERM);
  }

  // Returns whether only detached processes are left. It signals by process, since one under nohup
  // shares its group with the others.
  bool wind_down() {
    const std::vector<Leftover> leftovers = find_leftovers(started_);
    const bool is_over = running_.empty() && std::ranges::all_of(leftovers, &Leftover::is_detached);
    if (is_over) {
      for (const Leftover& each : leftovers) report(each);
      return true;
    }
    WindingDown& state = *winding_down_;
    if (!state.next_signal.passed()) return false;
    for (const Leftover& each : leftovers) {
      if (each.is_detached) continue;
      if (!state.has_asked && !running_.contains(each.pid)) report(each);
      kill(each.pid, state.has_asked ? SIGKILL : SIGTERM);
      kill(each.pid, SIGCONT);
    }
    if (state.has_asked) note_kill();
    state.next_signal = Deadline(std::exchange(state.has_asked, true) ? 0 : state.grace_s);
    return false;
  }

  // By group, which also reaches a child being forked just now. Our programs lead sessions of their
  // own, so no stranger can be in any of these groups.
  void signal_everything(int signal) const {
    std::set<pid_t> signalled{getpgrp(), 0};
    const auto signal_group = [&](pid_t group) {
      if (signalled.contains(group) || killpg(group, signal) != 0) return;
      killpg(group, SIGCONT);  // a suspended process could not act on it
      signalled.insert(group);
    };
    for (const auto& [pid, index] : running_) {
      signal_group(pid);
      if (!signalled.contains(pid)) kill(pid, signal);  // so young that it has no group yet
    }
    for (const Descendant& process : descendants_of(getpid())) signal_group(process.group);
  }

  int channel_;
  const double kill_wait_s_;
  Descriptor child_signals_ = child_signal_descriptor();
  std::map<pid_t, std::size_t> running_;
  std::set<pid_t> started_;
  std::optional<WindingDown> winding_down_;
  std::optional<Tracer> tracer_;
  Deadline burst_end_{0};
  Deadline crowding_end_{0};
  bool has_backlog_ = false;
  bool stopping_ = false;
  Deadline kill_time_ = Deadline::never();
  Deadline give_up_time_ = Deadline::never();
};

}  // namespace

pid_t start_keeper(int channel, std::span<const Program> programs, double leftover_grace_s,
                   const Tracing& tracing, double kill_wait_s) {
  if (tracing.view != nullptr) CallFilter::get();
  std::set<int> kept{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, channel};
  for (const Program& program : programs) {
    kept.insert(program.output_fd);
    if (program.error_fd >= 0) kept.insert(program.error_fd);
  }
  return start_helper("job-keeper", kept, [&] {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    Keeper keeper(channel, tracing, kill_wait_s);
    keeper.start(programs);
    keeper.keep(leftover_grace_s);
  });
}

}  // namespace partune::launcher

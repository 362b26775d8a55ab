#include "launcher/process/supervisor.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <map>

#include "launcher/deadline.h"
#include "launcher/log.h"
#include "launcher/process/console.h"
#include "launcher/process/log_tail.h"
#include "launcher/process/spawn.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

using Cause = Ending::Cause;

constexpr std::uint64_t kLastBytes = 3000;
constexpr double kImpatientS = 2;  // what a second signal leaves of any wait

std::uint64_t size_of(const std::filesystem::path& file) {
  std::error_code absent;
  const std::uint64_t size = std::filesystem::file_size(file, absent);
  return absent ? 0 : size;
}

std::string signal_name(int signal) {
#if __GLIBC_PREREQ(2, 32)
  if (const char* name = sigabbrev_np(signal))
    return fmt::format("signal {} (SIG{})", signal, name);
#endif
  return fmt::format("signal {} ({})", signal, strsignal(signal));
}

std::string last_lines(const std::filesystem::path& log, std::uint64_t run_start) {
  const std::uint64_t size = size_of(log);
  const bool cut = size > run_start + kLastBytes;
  std::string text;
  LogTail(log, cut ? size - kLastBytes : run_start).read([&](auto bytes) { text += bytes; });
  std::ranges::replace(text, '\r', '\n');
  const std::size_t first_break = text.find('\n');
  if (cut && first_break < text.size() - 1) text.erase(0, first_break);
  return std::string(trim(text));
}

using LogStarts = std::map<std::filesystem::path, std::uint64_t>;

LogStarts log_starts(std::span<const Worker> workers, const LaunchOptions& options) {
  LogStarts starts;
  for (const Worker& worker : workers) {
    for (const std::filesystem::path& log : {worker.log, worker.error_log})
      starts[log] = options.log_overwrite || log.empty() ? 0 : size_of(log);
  }
  return starts;
}

enum class Showing { kHidden, kPlain, kPrefixed };

Showing showing_of(const Worker& worker, const StreamChoice& stream) {
  if (stream.teed.has(worker.local_rank)) return Showing::kPrefixed;
  return stream.redirected.has(worker.local_rank) ? Showing::kHidden : Showing::kPlain;
}

// One log keeps the order of a worker's lines, so its streams part only if they are shown unalike.
std::vector<Worker> with_error_logs(std::span<const Worker> given,
                                    const TorchrunOptions& torchrun) {
  std::vector<Worker> workers(given.begin(), given.end());
  for (Worker& worker : workers) {
    if (showing_of(worker, torchrun.output) != showing_of(worker, torchrun.errors))
      worker.error_log = worker.log.string() + ".stderr";
  }
  return workers;
}

std::string line_prefix(const Worker& worker, const TorchrunOptions& torchrun) {
  std::string prefix = torchrun.line_prefix_template;
  const Environment values{{"role_name", torchrun.role},
                           {"local_rank", std::to_string(worker.local_rank)},
                           {"rank", std::to_string(worker.rank)}};
  for (const auto& [name, value] : values) {
    for (const std::string& mark : {"${" + name + "}", "$" + name}) {
      for (std::size_t at = prefix.find(mark); at != std::string::npos;
           at = prefix.find(mark, at + value.size())) {
        prefix.replace(at, mark.size(), value);
      }
    }
  }
  return prefix;
}

// Paddle shows the first worker, and torchrun all that are not filtered out or redirected.
std::vector<ShownLog> shown_logs(std::span<const Worker> workers, const LogStarts& starts,
                                 const TorchrunOptions& torchrun) {
  std::vector<ShownLog> logs;
  for (const Worker& worker : workers) {
    if (worker.serves_others || !torchrun.unfiltered.has(worker.local_rank)) continue;
    for (const bool is_stderr : {false, true}) {
      const std::filesystem::path& log = is_stderr ? worker.error_log : worker.log;
      const Showing showing = showing_of(worker, is_stderr ? torchrun.errors : torchrun.output);
      if (log.empty() || showing == Showing::kHidden) continue;
      logs.push_back({log, starts.at(log),
                      showing == Showing::kPrefixed ? line_prefix(worker, torchrun) : "",
                      is_stderr});
    }
    if (!torchrun.in_use) break;
  }
  return logs;
}

std::string names_of(const std::vector<Leftover>& leftovers, bool detached) {
  std::vector<std::string> names;
  for (const Leftover& each : leftovers) {
    if (each.is_detached == detached && !each.is_stuck)
      names.push_back(fmt::format("{} (pid {})", each.name, each.pid));
  }
  return join(names, ", ");
}

void report_leftovers(const std::vector<Leftover>& leftovers) {
  if (const std::string stopped = names_of(leftovers, false); !stopped.empty()) {
    log_warning(
        fmt::format("stopped what the workers left running: {}. To let a process finish, start it "
                    "with setsid or nohup",
                    stopped));
  }
  if (const std::string spared = names_of(leftovers, true); !spared.empty())
    log_info("still running, since the workers detached them: " + spared);
}

// A module that is missing most often means that this is not the Python that the user had in mind.
std::string advice_on_python(const Worker& worker, const LaunchOptions& options,
                             const std::string& last_lines) {
  if (worker.argv.front() != options.python ||
      last_lines.find("No module named") == std::string::npos)
    return "";
  return fmt::format(
      "\nThe workers ran {}. If another Python has that module, name it with --python.",
      find_program(options.python, lookup(options.environment, "PATH")).value_or(options.python));
}

class Supervisor {
 public:
  Supervisor(std::span<const Worker> workers, const LaunchOptions& options, SignalQueue& signals,
             Peers* peers)
      : workers_(with_error_logs(workers, options.torchrun)),
        options_(options),
        signals_(signals),
        peers_(peers) {}

  Ending run() {
    while (!job_.finished()) {
      const bool listening = peers_ != nullptr && !ending_;
      signals_.wait(std::array{job_.event_fd(), listening ? peers_->event_fd() : -1},
                    Deadline::never().left_s());
      take_signals();
      for (const WorkerExit& exit : job_.poll()) on_exit(exit);
      if (listening && !ending_) take_news();
    }
    drain_console();
    if (first_failed_) report_failure(*first_failed_);
    report_leftovers(job_.leftovers());
    if (const std::string stuck = job_.stuck(); !stuck.empty()) {
      log_error(stuck);
      if (ending_->cause != Cause::kCompleted) ending_->cause = Cause::kSignalled;  // no restart
    }
    return *ending_;
  }

 private:
  void end(const Ending& ending) {
    ending_ = ending;
    if (peers_) peers_->tell(ending);
  }

  void on_exit(const WorkerExit& exit) {
    const Worker& worker = workers_[exit.worker];
    if (ending_) return;
    if (exit.code != 0) {
      job_.stop(options_.failure_grace_s);
      first_failed_ = exit.worker;
      const std::string how = exit.code > 0 ? fmt::format("exited with code {}", exit.code)
                                            : "was killed by " + signal_name(-exit.code);
      end({Cause::kWorkerFailed, exit.code > 0 ? exit.code : 128 - exit.code,
           fmt::format("{} {} {}", worker.role, worker.rank, how)});
      log_error(ending_->reason + "; stopping the job");
    } else if (!worker.serves_others && --awaited_ == 0) {
      ending_ = Ending{};
      job_.wind_down(options_.failure_grace_s);
      if (std::ranges::any_of(workers_, &Worker::serves_others))
        log_info("all workers have ended; all parameter server are killed");  // as Paddle says it
    }
  }

  void take_signals() {
    while (const std::optional<int> signal = signals_.take()) {
      const std::optional<Ending> ending = ending_by_signal(*signal);
      if (!ending) {
        job_.send_signal(*signal);
        continue;
      }
      job_.stop(signalled_ ? kImpatientS : options_.stop_grace_s);
      signalled_ = true;
      log_warning(ending->reason + "; stopping the job");
      if (!ending_) end(*ending);
      ending_->cause = Cause::kSignalled;  // an earlier failure keeps its code, but is not retried
    }
  }

  void take_news() {
    ending_ = peers_->news();
    if (!ending_) return;
    job_.stop(options_.failure_grace_s);
    log_error(ending_->reason + "; stopping this node's workers");
  }

  // A slow reader gets all of the output, unless we have been told to stop.
  void drain_console() {
    const Event& done = console_.finish();
    while (!done.wait(signalled_ ? kImpatientS : 0) && !signalled_) {
      signals_.wait(std::array{done.fd()}, Deadline::never().left_s());
      take_signals();
    }
  }

  void report_failure(std::size_t index) const {
    const Worker& worker = workers_[index];
    const bool wrote_errors = size_of(worker.error_log) > log_starts_.at(worker.error_log);
    const std::filesystem::path& log = wrote_errors ? worker.error_log : worker.log;
    std::string report =
        fmt::format("{}{}\n  command: {}\n  log: {}", options_.legacy ? "ABORT!!! " : "",
                    ending_->reason, command_text(worker.argv), log.string());
    if (to_bool(lookup(options_.environment, "FLAGS_print_launcher_env").value_or("")) == true) {
      Environment environment = options_.environment;
      overlay(environment, worker.env);
      for (const auto& [name, value] : environment)
        report += fmt::format("\n  env: {}={}", name, value);
    }
    const std::string lines = last_lines(log, log_starts_.at(log));
    log_error(report + (lines.empty() ? "\nIt wrote nothing." : "\nIts last lines:\n" + lines) +
              advice_on_python(worker, options_, lines));
  }

  const std::vector<Worker> workers_;
  const LaunchOptions& options_;
  SignalQueue& signals_;
  Peers* peers_;
  LogStarts log_starts_ = log_starts(workers_, options_);
  Job job_{workers_, options_, {}, Job::Leftovers::kAwaitOrders};
  Console console_{shown_logs(workers_, log_starts_, options_.torchrun)};
  std::ptrdiff_t awaited_ = std::ranges::count(workers_, false, &Worker::serves_others);
  std::optional<Ending> ending_;
  std::optional<std::size_t> first_failed_;
  bool signalled_ = false;
};

}  // namespace

std::optional<Ending> ending_by_signal(int signal) {
  if (signal == SIGUSR1 || signal == SIGUSR2) return std::nullopt;
  return Ending{Cause::kSignalled, 128 + signal, "the launcher received " + signal_name(signal)};
}

Ending supervise(std::span<const Worker> workers, const LaunchOptions& options,
                 SignalQueue& signals, Peers* peers) {
  return Supervisor(workers, options, signals, peers).run();
}

}  // namespace partune::launcher

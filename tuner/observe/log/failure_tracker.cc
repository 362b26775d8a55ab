#include "tuner/observe/log/failure_tracker.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <utility>

#include "tuner/text/display.h"
#include "tuner/text/mask.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using search::Cause;
using search::Outcome;

constexpr std::size_t kLongestEvidence = 1000;
constexpr double kFlushAtExitS = 2;

// Some rank prefixes take one of the spaces.
bool is_frame(std::string_view line) { return line.starts_with("  ") || line.starts_with(" File"); }

// Tracebacks of threads, exit handlers and exceptions that a function caught start elsewhere.
bool is_top_level_frame(std::string_view line) {
  return line.ends_with(", in <module>") || line.ends_with(", in _run_module_as_main");
}

// An exception that ends a process does not kill it, and a message alone ends nothing.
bool explains_signal(const Failure& failure, int signal) {
  if (failure.weight < Weight::kException || failure.weight >= Weight::kHostMemory) return true;
  if (failure.outcome == Outcome::kInterrupted || signal == SIGABRT) return true;
  return failure.raised && signal != SIGKILL;
}

// A shell reports its child's signal as 128 and the number.
int signal_of(int code) {
  if (code < 0) return -code;
  return code > 128 && code <= 128 + SIGTERM ? code - 128 : 0;
}

Failure failure_of_exit(int code, std::string_view last_line, double elapsed_s) {
  Failure failure{.weight = Weight::kCrash, .elapsed_s = elapsed_s};
  const int signal = signal_of(code);
  if (signal == 0) {
    failure.cause = Cause::kExitCode;
    failure.evidence = fmt::format("exited with code {}", code);
    if (!last_line.empty()) failure.evidence += " after: " + quote_line(last_line);
    return failure;
  }
  failure.evidence = fmt::format("ended by signal {} ({})", signal, strsignal(signal));
  if (signal == SIGKILL) {
    failure.cause = Cause::kKilled;
    failure.evidence += "; the kernel does that when the host runs out of memory";
  } else {
    const bool asked = signal == SIGTERM || signal == SIGINT || signal == SIGHUP ||
                       signal == SIGUSR1 || signal == SIGUSR2;
    failure.cause = asked ? Cause::kTerminated : Cause::kCrash;
  }
  return failure;
}

}  // namespace

std::string quote_line(std::string_view line) {
  const std::string whole = masked(line);  // before a cut could leave half of a value
  line = whole;
  line.remove_prefix(skip_spaces(line, 0));
  line = line.substr(0, line.find_last_not_of(' ') + 1);
  if (line.size() <= kLongestEvidence) return printable(line);
  constexpr std::size_t kHalf = kLongestEvidence / 2;
  return printable(line.substr(0, kHalf)) + " ... " + printable(line.substr(line.size() - kHalf));
}

bool FailureTracker::read(const ScannedLine& line, std::string_view origin, double elapsed_s,
                          double last_step_s) {
  // Frames quote source code, which may mention any error.
  if (in_traceback_ && is_frame(line.text())) {
    if (!from_top_level_) from_top_level_ = is_top_level_frame(line.text());
    if (has_at(line.text(), skip_spaces(line.text(), 0), "file \"")) {
      in_multiprocessing_ = line.text().find("/multiprocessing/") != std::string_view::npos;
    }
    return true;
  }
  const bool ends_traceback = std::exchange(in_traceback_, line.is(Role::kTraceback));
  const bool top_level = std::exchange(from_top_level_, std::nullopt).value_or(false);
  const bool in_multiprocessing = std::exchange(in_multiprocessing_, false);
  if (in_traceback_) return true;
  if (held_ && awaits_reason_ && origin == held_origin_ && !trim(line.text()).empty()) {
    held_->evidence += " " + quote_line(trim(line.text()));
    awaits_reason_ = false;
  }
  chained_ |= line.is(Role::kChained);
  const bool raised = line.is(Role::kRaised) || (ends_traceback && line.is(Role::kExceptionName));
  const Rule* rule = line.failure(raised);
  has_oom_notice_ |= rule && rule->failure.outcome == Outcome::kOom;
  if (!rule || (!raised && (line.is(Role::kHarmless) || line.is(Role::kSkipped)))) return false;
  if (stopped_ && rule->failure.outcome != Outcome::kOom) return true;

  Failure failure = rule->failure;
  // Python's locks, queues and shared arrays live in /dev/shm, which their errors do not say.
  if (in_multiprocessing && failure.cause == Cause::kDiskFull) failure.cause = Cause::kShmFull;
  failure.elapsed_s = elapsed_s;
  failure.raised = raised;
  failure.top_level = top_level;
  failure.after_stop = stopped_ && !dying_at_stop_;
  forget_if_outlived(last_step_s);
  if (replaces_held(failure, origin)) {
    held_origin_ = origin;
    failure.raised |= held_ && held_->raised && held_->outcome == failure.outcome;
    failure.evidence += quote_line(line.text());
    held_ = std::move(failure);
    awaits_reason_ = raised && trim(line.text()).ends_with(':');
  }
  chained_ &= !raised;
  return raised || rule->failure.outcome == Outcome::kOom;
}

bool FailureTracker::replaces_held(const Failure& failure, std::string_view origin) const {
  if (!held_) return true;
  const Failure& held = *held_;
  if (failure.cause == held.cause && failure.weight == held.weight) {
    return failure.raised || !held.raised || failure.weight >= Weight::kHostMemory;
  }
  // A stop from outside explains the broken connections after it, but no error before it.
  if (failure.cause == Cause::kTerminated) return !held.raised && held.weight <= Weight::kFollower;
  if (held.cause == Cause::kTerminated && failure.weight <= Weight::kFollower) return false;
  if (failure.after_stop && held.raised && held.outcome != Outcome::kCommError) return false;
  if (std::max(failure.weight, held.weight) >= Weight::kHostMemory) {
    return failure.weight > held.weight;
  }
  if (failure.weight <= Weight::kMention) return !held.raised && failure.weight > held.weight;
  // In a log that ranks share, another process cannot have caught the exception.
  const bool from_elsewhere =
      !origin.starts_with(held_origin_) && !held_origin_.starts_with(origin);
  if (held.raised && from_elsewhere) return failure.weight > held.weight;
  if (!failure.raised) {
    // A watchdog ends the process without raising, so an exception before it was caught,
    // unless that one had reached the script's top level.
    return (failure.weight == Weight::kTimeout && !held.top_level) ||
           (!held.raised && failure.weight > held.weight);
  }
  // Otherwise the last exception is the one that ended the process, unless it merely followed.
  if (held.weight == Weight::kTimeout) return false;
  return !chained_ || (held.weight == Weight::kException && failure.weight > held.weight);
}

void FailureTracker::forget_if_outlived(double last_step_s) {
  if (held_ && last_step_s > held_->elapsed_s + kLongestDeathS) held_.reset();
}

void FailureTracker::carried_on() {
  if (!held_) return;
  if (held_->raised) before_steps_ = std::move(held_);
  held_.reset();
}

void FailureTracker::stopping(bool in_mid_line) {
  stopped_ = true;
  dying_at_stop_ = in_traceback_ || in_mid_line || (held_ && held_->outcome == Outcome::kOom);
}

void FailureTracker::failed(int code, std::string_view last_line, double elapsed_s,
                            double last_step_s) {
  forget_if_outlived(last_step_s);
  const int signal = signal_of(code);
  const bool explained = held_ && held_->weight > Weight::kMention;
  if (explained && (signal == 0 || explains_signal(*held_, signal))) return;
  // Python flushes buffered step lines at exit, after the traceback.
  if (code == 1 && before_steps_ && elapsed_s - before_steps_->elapsed_s <= kFlushAtExitS) {
    held_ = before_steps_;
  } else if (held_ && signal == 0) {
    held_->weight = Weight::kCrash;
  } else {
    held_ = failure_of_exit(code, last_line, elapsed_s);
  }
}

}  // namespace partune::tuner

// Follows one rank's error messages, and keeps the one that explains the most.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "tuner/observe/digest.h"
#include "tuner/observe/log/scanned_line.h"

namespace partune::tuner {

// A rank that is still there when the others have trained on for this long has got over its error.
constexpr double kLongestDeathS = 10;

// A line made fit to be stored and shown.
std::string quote_line(std::string_view line);

class FailureTracker {
 public:
  // Returns whether the line is part of an error report, whose figures do not count. Times are
  // those of the line and of the last step on any rank. The origin is the launcher's prefix.
  bool read(const ScannedLine& line, std::string_view origin, double elapsed_s, double last_step_s);

  // The rank has got over whatever it reported.
  void carried_on();

  // Whether a line has spoken of an OOM since the last call, even as a mere warning.
  bool take_oom_notice() { return std::exchange(has_oom_notice_, false); }

  // From now on only a lack of memory counts, since a signal causes none.
  void stopping(bool in_mid_line);

  // The rank ended by itself with a code other than 0.
  void failed(int code, std::string_view last_line, double elapsed_s, double last_step_s);

  // Whatever the log has said, or says in lines that are still to be read.
  void overrule(Failure failure) { overruling_ = std::move(failure); }

  const std::optional<Failure>& failure() const { return overruling_ ? overruling_ : held_; }

 private:
  bool replaces_held(const Failure& failure, std::string_view origin) const;
  void forget_if_outlived(double last_step_s);

  std::optional<Failure> held_;
  std::string held_origin_;
  std::optional<Failure> overruling_;
  std::optional<Failure> before_steps_;  // the last exception that steps followed
  bool in_traceback_ = false;
  std::optional<bool> from_top_level_;  // of that traceback, once its first frame is seen
  bool in_multiprocessing_ = false;     // its innermost frame so far is in that package
  bool chained_ = false;                // the next exception was raised in handling the last
  bool awaits_reason_ = false;          // the held exception's line ended in a colon
  bool has_oom_notice_ = false;
  bool stopped_ = false;
  bool dying_at_stop_ = false;
};

}  // namespace partune::tuner

// What an observer has learnt from its own ranks, as plain data for the node that decides.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "search/strategy/history.h"

namespace partune::tuner {

// The kind of line that a value stood in. Kinds are never mixed in one score.
enum class Source {
  kNumberedLine,
  kPlainLine,    // without a step number, so its lines are counted
  kClosingLine,  // looks like an average over the whole run
  kBarField,
  kBarRate,     // steps a second
  kBarSeconds,  // seconds a step
};

struct Reading {
  Source source = Source::kPlainLine;
  int bar = 0;   // rises when a new progress bar proves the earlier ones not to be training
  int pass = 0;  // rises when the step numbers start over
  std::int64_t step = 0;
  int rank = 0;
  double value = 0;
  double elapsed_s = 0;
  bool smoothed = false;  // a bar's rate that is not the plain average since its start, or a
  // line's time that is
  bool skipped = false;      // the optimizer did not run, as after an fp16 overflow
  bool spans_pause = false;  // its time includes an evaluation or the saving of a checkpoint
};

// The curves that are recorded beside the metric. Those that the user names follow these.
enum SeriesIndex : int {
  kLoss,
  kGradientNorm,
  kLearningRate,
  kReservedMemory,
  kAllocatedMemory,
  kDeviceMemory,
  kFirstNamedSeries
};

struct SeriesPoint {
  int series = kLoss;
  std::int64_t step = 0;
  int rank = 0;
  double value = 0;
};

// How much a failure explains, in rising order.
enum class Weight {
  kEcho,      // only repeats that something failed
  kMention,   // has the word "error" or the like
  kFollower,  // what the death of a peer looks like
  kTimeout,
  kCrash,
  kException,
  kDiagnosis,
  kHostMemory,
  kDevice,
  kHardware,
};

struct Failure {
  search::Outcome outcome = search::Outcome::kError;
  search::Cause cause;
  std::string evidence;
  Weight weight = Weight::kEcho;
  double elapsed_s = 0;
  bool raised = false;      // an exception, not just a message
  bool top_level = false;   // its traceback starts in the script itself, which it therefore ended
  bool after_stop = false;  // printed after our signal, with no sign of it before
};

// Of the latest values of the loss, or of the gradient norm.
struct NanStreak {
  std::int64_t length = 0;
  std::int64_t last_step = 0;
  bool ever_finite = false;
  std::string evidence;
};

struct MemoryPeaks {
  std::optional<double> reserved_mib;
  std::optional<double> allocated_mib;
  bool growing = false;
};

struct RankState {
  int rank = 0;
  std::int64_t steps = 0;  // lines that showed training going on, with the metric or without
  double last_step_s = 0;
  std::optional<double> paused_s;    // evaluating or saving since then, with no step after
  std::optional<double> complete_s;  // when it said that training is complete
  std::optional<Failure> failure;    // the weightiest since its last step
  std::string mismatch;              // describes a setting that was echoed with another value
  NanStreak loss;
  NanStreak gradient;
  MemoryPeaks memory;
  std::optional<int> exit_code;  // absent if it ended after our signal
  double exit_s = 0;
  std::int64_t step_number = 0;       // the latest, counted on across epochs
  std::int64_t total_steps = 0;       // as in "7/1250"
  bool at_last_step = false;          // as in "16/16"
  bool counts_micro_batches = false;  // as Lightning's bar does
  double busy_s = 0;                  // when it last printed news or used the CPU
  std::int64_t outlived_ooms = 0;     // between steps
  std::int64_t echoes_seen = 0;       // a bit for each expected setting
};

struct Digest {
  double elapsed_s = 0;                  // by the sender's clock, as are all times within
  std::vector<Reading> readings;         // new since the last digest
  std::vector<RankState> ranks;          // those that changed
  std::vector<std::string> names;        // of other metrics, from a trial that ends without ours
  std::vector<SeriesPoint> points;       // new since the last digest
  std::vector<std::string> probe_lines;  // the same

  bool empty() const {
    return readings.empty() && ranks.empty() && names.empty() && points.empty() &&
           probe_lines.empty();
  }
};

std::string to_json_text(const Digest& digest);

// Throws std::runtime_error if a part is missing, of the wrong type or out of range.
Digest parse_digest(std::string_view json_text);

}  // namespace partune::tuner

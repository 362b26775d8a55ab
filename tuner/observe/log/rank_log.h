// Reads one rank's log.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/observe/curves.h"
#include "tuner/observe/digest.h"
#include "tuner/observe/log/failure_tracker.h"
#include "tuner/observe/log/line_prefix.h"
#include "tuner/observe/log/line_splitter.h"
#include "tuner/observe/log/memory_tracker.h"
#include "tuner/observe/log/other_names.h"
#include "tuner/observe/log/progress_bar.h"
#include "tuner/observe/log/query.h"
#include "tuner/observe/log/step_marks.h"
#include "tuner/observe/samples.h"

namespace partune::tuner {

struct Moment {
  double elapsed_s = 0;
  double last_step_s = 0;  // on any rank
};

class RankLog {
 public:
  // The last four are shared by a trial's ranks, and must outlive this.
  RankLog(int rank, const Query& query, Samples& samples, Curves& curves, OtherNames& other_names);

  void feed(std::string_view bytes, Moment now);
  void flush(Moment now);  // the log has ended, perhaps in mid-line
  void exited(int code, Moment now);
  void lost_with_keeper(Moment now);
  void killed_for(Failure failure, Moment now);  // a reason that its log cannot show
  void used_cpu(Moment now) { state_.busy_s = now.elapsed_s; }
  void saw_step_inside(Moment now);  // by the probe
  void stopping();

  RankState state() const;

 private:
  // Where the numbered lines have got to.
  struct Position {
    int pass = 0;
    std::int64_t first_step = 0;
    std::int64_t step = 0;
    std::int64_t epoch = 0;
  };

  // The last time that the fields after a bar's rate were read.
  struct BarFields {
    std::string text;
    std::int64_t count = 0;
  };

  // A line such as "[step=7/100]", whose figures follow on indented lines.
  struct Heading {
    Step step;
    std::optional<std::int64_t> epoch;
  };

  struct KeptDrawing {
    std::string text;
    Moment moment;
  };

  void read(Line line);
  void read_text(std::string_view text);
  void read_step(const ScannedLine& line, const std::optional<Number>& value);
  void read_bar(Bar bar, Line line);
  void read_other_bar(const Bar& bar, std::string_view text, bool is_doubtful);
  void saw_loss();
  std::optional<Number> value_in(const ScannedLine& line, std::string_view text);
  void note_heading(const ScannedLine& line);
  void note_pause();
  void note_skips(const ScannedLine& line, bool has_value);
  void note_kind_of_bar(const ScannedLine& line);
  void read_bar_fields(const Bar& bar, const std::optional<Number>& value, std::string_view text,
                       bool redrawn);
  bool is_new_step(std::int64_t step, std::optional<std::int64_t> epoch);
  void note_step(std::int64_t number, std::int64_t total);
  void carry_on();
  std::optional<double> step_time_s();
  void note_health(const ScannedLine& line, bool may_be_summary);
  void note_named_series(std::string_view text);
  void note_memory(const ScannedLine& line);
  void record(Reading reading);

  const Query& query_;
  Samples& samples_;
  Curves& curves_;
  OtherNames& other_names_;
  RankState state_;
  Moment now_;
  bool stopped_ = false;
  std::uint64_t bytes_read_ = 0;
  std::string last_line_;

  LineSplitter splitter_;
  LinePrefix prefix_;
  StepMarks marks_;
  FailureTracker failures_;
  MemoryTracker memory_;
  std::optional<MemoryColumn> memory_column_;
  TrainingBar bar_;
  BarFields bar_fields_;
  std::vector<KeptDrawing> doubtful_drawings_;
  std::optional<Heading> heading_;
  std::optional<Position> position_;
  // Where the numbered lines, or else the bar, have got to, counted on across epochs.
  struct Progress {
    std::int64_t number = 0;
    std::int64_t overall = 0;
    void advance_to(std::int64_t step) {
      overall += step > number ? step - number : 1;
      number = step;
    }
  };
  Progress by_lines_;
  Progress by_bar_;
  int counted_bar_ = 0;          // a bar that proves not to be training takes its steps with it
  std::int64_t timed_step_ = 0;  // the last one that our own clock timed
  double timed_step_s_ = 0;
  std::int64_t steps_inside_ = 0;
  std::int64_t plain_lines_ = 0;
  std::int64_t closing_lines_ = 0;
  std::int64_t loss_step_ = -1;  // the last one with a point on the loss curve
  std::int64_t skips_so_far_ = 0;
  bool announces_skips_ = false;
  bool has_exact_value_ = false;
  bool has_numbered_value_ = false;
  bool is_evaluating_ = false;
  bool bar_counts_whole_steps_ = false;
};

}  // namespace partune::tuner

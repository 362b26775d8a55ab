#include "tuner/observe/log/rank_log.h"

#include <cmath>
#include <csignal>
#include <utility>

namespace partune::tuner {
namespace {

// Settings are echoed at the start, and looking for them is slow.
constexpr std::uint64_t kSettingsBytes = std::uint64_t{4} << 20;
constexpr std::size_t kLastLineBytes = 200;
constexpr std::size_t kLongestBar = 1024;
constexpr std::size_t kMostDoubtfulDrawings = 128;

// Whether the rate is too far from the bar's count over its clock to be their ratio.
bool is_smoothed(const Bar& bar) {
  const double step_s = bar.rate_is_seconds() ? bar.rate->value : 1 / bar.rate->value;
  const double implied_s = bar.count * step_s;
  const double rounding_s = implied_s * 0.006 / bar.rate->value + 0.05;
  return implied_s < bar.clock_s - rounding_s || implied_s > bar.clock_s + 1 + rounding_s;
}

// A step counts once, however often it is printed.
void extend(NanStreak& streak, std::optional<double> value, std::int64_t step,
            std::string_view line) {
  if (!value) return;
  if (std::isfinite(*value)) {
    streak.length = 0;
    streak.ever_finite = true;
  } else if (streak.length == 0 || step != streak.last_step) {
    if (++streak.length == 1) streak.evidence = quote_line(line);
    streak.last_step = step;
  }
}

}  // namespace

RankLog::RankLog(int rank, const Query& query, Samples& samples, Curves& curves,
                 OtherNames& other_names)
    : query_(query),
      samples_(samples),
      curves_(curves),
      other_names_(other_names),
      state_{.rank = rank},
      marks_(samples) {}

void RankLog::feed(std::string_view bytes, Moment now) {
  now_ = now;
  while (const auto line = splitter_.next(bytes)) read(*line);
  // A bar's line ends only when the next is drawn, a whole step later.
  const std::string_view rest = splitter_.unfinished();
  if (!rest.ends_with(']') || rest.size() > kLongestBar) return;
  if (const auto bar = parse_bar(rest); bar && bar->count > 0) flush(now);
}

void RankLog::flush(Moment now) {
  now_ = now;
  read(splitter_.take_unfinished());
}

void RankLog::exited(int code, Moment now) {
  flush(now);
  if (stopped_) return;
  state_.exit_code = code;
  state_.exit_s = now.elapsed_s;
  if (code != 0) failures_.failed(code, last_line_, now.elapsed_s, now.last_step_s);
}

void RankLog::lost_with_keeper(Moment now) {
  killed_for({search::Outcome::kInterrupted, search::Cause::kKeeperKilled,
              "somebody killed partune's job-keeper process", Weight::kDiagnosis},
             now);
}

void RankLog::killed_for(Failure failure, Moment now) {
  exited(-SIGKILL, now);
  failure.elapsed_s = now.elapsed_s;
  if (!stopped_) failures_.overrule(std::move(failure));
}

void RankLog::stopping() {
  if (stopped_) return;
  stopped_ = true;
  failures_.stopping(!splitter_.unfinished().empty());
}

RankState RankLog::state() const {
  RankState state = state_;
  state.steps += steps_inside_;
  state.failure = failures_.failure();
  state.memory = memory_.peaks(state_.steps);
  return state;
}

void RankLog::read(Line line) {
  bytes_read_ += line.text.size();
  while (const auto bar = parse_bar(line.text)) {
    if (!stopped_) read_bar(*bar, {line.text.substr(0, bar->end), line.cursor_up});
    line.text.remove_prefix(bar->end);
  }
  if (skip_spaces(line.text, 0) < line.text.size()) read_text(line.text);
}

void RankLog::read_text(std::string_view text) {
  const LinePrefix::Parts parts = prefix_.split(text);
  const ScannedLine line(parts.text);
  if (line.is(Role::kTraceback)) prefix_.learn(line.text());
  // Lines that come at the same moment need not be told apart.
  if (state_.busy_s != now_.elapsed_s && text.substr(0, kLastLineBytes) != last_line_ &&
      !line.is(Role::kWaiting)) {
    state_.busy_s = now_.elapsed_s;
  }
  note_kind_of_bar(line);
  last_line_ = text.substr(0, kLastLineBytes);
  if (failures_.read(line, parts.origin, now_.elapsed_s, now_.last_step_s)) return;
  if (!stopped_) {
    if (bytes_read_ <= kSettingsBytes && state_.mismatch.empty()) {
      if (auto mismatch = query_.mismatch_in(text, state_.echoes_seen))
        state_.mismatch = std::move(*mismatch);
    }
    note_heading(line);
    const std::optional<Number> value = value_in(line, text);
    if (samples_.empty() && !value) other_names_.keep(text, line.loss() || line.step());
    const bool evaluation = line.is(Role::kEvaluation);
    if (!evaluation) note_skips(line, value.has_value());
    if (!evaluation || (value && query_.wants_evaluation())) read_step(line, value);
    // Before the first step, a name is more likely that of a setting.
    if (state_.steps > 0 || now_.last_step_s > 0 || value) note_named_series(line.text());
    if (evaluation || line.is(Role::kSaving)) note_pause();
    if (evaluation) {
      is_evaluating_ = true;
      if (line.is(Role::kEvaluationBarEnd)) bar_.saw_evaluation_end();
    } else if (!value && !query_.metric().is_timed_by_us() && line.is(Role::kValidationFigure)) {
      marks_.paused();
    }
  }
  note_memory(line);
}

// A longer key that begins with the name is trusted only on a step's line, and only in a log that
// does not have the name by itself.
std::optional<Number> RankLog::value_in(const ScannedLine& line, std::string_view text) {
  const std::optional<Number> value = query_.value_in(text);
  has_exact_value_ |= value.has_value();
  if (has_exact_value_ || (!line.step() && !line.loss() && !heading_)) return value;
  return query_.value_after_words_in(text);
}

void RankLog::note_heading(const ScannedLine& line) {
  const std::string_view text = line.text();
  if (text.starts_with(' ') && heading_ && !line.step()) return;
  heading_.reset();
  if (!text.ends_with(']') && !text.ends_with("]:")) return;
  const std::optional<Step> step = line.step();
  if (step && step->total > 0 && !line.is(Role::kEvaluation)) heading_ = {*step, line.epoch()};
}

void RankLog::note_pause() {
  state_.paused_s = now_.elapsed_s;
  marks_.paused();
}

void RankLog::note_skips(const ScannedLine& line, bool has_value) {
  std::int64_t count = line.skips();
  const bool is_announced = line.is(Role::kSkipped);
  announces_skips_ |= is_announced;
  const bool overflowed = line.gradient_norm() && !std::isfinite(*line.gradient_norm());
  // A log that announces each skip repeats it in these figures.
  if (!announces_skips_ && line.skips_so_far() > skips_so_far_ && line.step()) {
    count = line.skips_so_far() - std::exchange(skips_so_far_, line.skips_so_far());
  }
  if (count == 0 && !is_announced && !overflowed) return;
  const std::optional<Step> step = heading_ ? heading_->step : line.step();
  marks_.skipped({.count = std::max<std::int64_t>(count, 1),
                  .step = step ? std::optional(step->number) : std::nullopt,
                  .is_step_report = has_value || line.loss() || line.gradient_norm(),
                  .elapsed_s = now_.elapsed_s});
}

void RankLog::note_kind_of_bar(const ScannedLine& line) {
  bar_counts_whole_steps_ = bar_counts_whole_steps_ || line.is(Role::kWholeStepBar);
  state_.counts_micro_batches =
      !bar_counts_whole_steps_ && (state_.counts_micro_batches || line.is(Role::kMicroBatches));
}

void RankLog::read_step(const ScannedLine& line, const std::optional<Number>& value) {
  const bool completes = line.is(Role::kComplete);
  if (completes) {
    state_.complete_s = now_.elapsed_s;
    failures_.carried_on();
  }
  const bool is_timed = query_.metric().is_timed_by_us();
  if (!value && !line.loss() && !line.gradient_norm() && !(is_timed && line.step())) return;
  const std::optional<Step> step = completes  ? std::nullopt
                                   : heading_ ? heading_->step
                                              : line.step();
  // Lists of settings have "max_grad_norm: 1.0" too.
  if (!value && !step && state_.steps == 0 && !(is_timed && line.loss())) return;
  // An evaluation's own progress lines need not say what they are.
  if (!step && is_evaluating_ && has_numbered_value_ && !state_.complete_s) return;
  if (line.loss() && !state_.complete_s) saw_loss();
  Reading reading{.value = value ? value->value : 0};
  if (step) {
    if (is_new_step(step->number, heading_ ? heading_->epoch : line.epoch())) {
      if (step->optimizer_step != by_lines_.number) {
        by_lines_.advance_to(step->optimizer_step.value_or(step->number));
      }
      note_step(step->number, step->total);
    }
    reading.source = Source::kNumberedLine;
    reading.pass = position_->pass;
    reading.step = step->number;
    has_numbered_value_ |= value.has_value();
  } else if (state_.complete_s || line.is(Role::kClosing)) {
    reading.source = Source::kClosingLine;
    reading.step = value ? ++closing_lines_ : 0;
    if (!state_.complete_s && value && closing_lines_ >= kRegularClosingLines) note_step(0, 0);
  } else {
    reading.step = value || is_timed ? ++plain_lines_ : 0;
    note_step(0, 0);
  }
  if (!state_.complete_s) note_health(line, !step);
  if (value) record(reading);
  if (const auto step_s = reading.source == Source::kClosingLine ? std::nullopt : step_time_s()) {
    reading.value = *step_s;
    record(reading);
  }
}

// Ranks that share a log repeat and overtake each other, so a lower number alone is no new epoch.
bool RankLog::is_new_step(std::int64_t step, std::optional<std::int64_t> epoch) {
  constexpr std::int64_t kLongestLag = 2;
  if (!position_) {
    position_ = {0, step, step, epoch.value_or(0)};
    return true;
  }
  Position& at = *position_;
  const bool next_epoch = epoch > at.epoch;
  if (next_epoch) at.epoch = *epoch;
  if (step <= at.step) {
    if (!next_epoch && (step > at.first_step || at.step - step <= kLongestLag)) return false;
    ++at.pass;
    at.first_step = step;
  }
  at.step = step;
  return true;
}

void RankLog::read_bar(Bar bar, Line line) {
  using Drawing = TrainingBar::Drawing;
  bar.label = prefix_.split(bar.label).text;
  const Drawing drawing = state_.complete_s ? Drawing::kEmpty : bar_.draw(bar, line.cursor_up);
  if (drawing == Drawing::kOtherBar || drawing == Drawing::kDoubtful) {
    read_other_bar(bar, line.text, drawing == Drawing::kDoubtful);
    return;
  }
  if (drawing == Drawing::kEmpty) return;
  if (samples_.empty()) other_names_.keep(line.text, true);
  if (drawing == Drawing::kNewStep) {
    if (std::exchange(counted_bar_, bar_.number()) != bar_.number() && !position_) {
      by_bar_ = {};
      timed_step_ = 0;
    }
    by_bar_.advance_to(bar.count);
    note_step(bar.count, bar.total);
    if (const auto step_s = step_time_s()) {
      record({.source = Source::kBarField,
              .bar = bar_.number(),
              .pass = bar_.pass(),
              .step = bar.count,
              .value = *step_s});
    }
  }

  const bool inverse = query_.is_inverse_of(bar);
  const std::optional<Number> value = inverse ? bar.rate : query_.value_in(line.text);
  const bool is_rate = value && bar.rate && value->begin == bar.rate->begin;
  if (is_rate && drawing == Drawing::kNewStep && std::isnormal(value->value) && value->value > 0) {
    record({.source = bar.rate_is_seconds() != inverse ? Source::kBarSeconds : Source::kBarRate,
            .bar = bar_.number(),
            .pass = bar_.pass(),
            .step = bar.count,
            .value = inverse ? 1 / value->value : value->value,
            .smoothed = is_smoothed(bar),
            // Such a first rate reads as if the step had waited since the epoch before.
            .spans_pause = bar.rate_rises_from_zero && bar.count == 1 && bar_.pass() > 0});
  }
  read_bar_fields(bar, is_rate ? std::nullopt : value, line.text, drawing == Drawing::kSameStep);
}

void RankLog::read_other_bar(const Bar& bar, std::string_view text, bool is_doubtful) {
  state_.busy_s = now_.elapsed_s;
  state_.paused_s = now_.elapsed_s;
  if (bar_.other_is_pause()) marks_.paused();
  if (!is_doubtful) return;
  if (doubtful_drawings_.size() < kMostDoubtfulDrawings && text.size() <= kLongestBar) {
    doubtful_drawings_.push_back({std::string(text), now_});
  }
  if (ScannedLine(text).loss()) saw_loss();
  if (bar.count == bar.total) doubtful_drawings_.clear();
}

void RankLog::saw_loss() {
  if (!bar_.saw_loss()) return;
  const Moment now = now_;
  for (const KeptDrawing& drawing : std::exchange(doubtful_drawings_, {})) {
    now_ = drawing.moment;
    if (const auto bar = parse_bar(drawing.text)) read_bar(*bar, {drawing.text});
  }
  now_ = now;
  bar_.saw_loss();
}

// A step's first drawing usually still shows the fields of the step before.
void RankLog::read_bar_fields(const Bar& bar, const std::optional<Number>& value,
                              std::string_view text, bool redrawn) {
  const bool first_for_step = bar.count != bar_fields_.count;
  // Scripts that set no fields may show their figures in the label.
  const std::string_view shown = bar.fields.empty() ? bar.label : bar.fields;
  if (shown == bar_fields_.text && !(redrawn && first_for_step)) return;
  bar_fields_.text = shown;
  bar_fields_.count = bar.count;
  const ScannedLine line(text);
  if (line.loss()) bar_.saw_loss();
  note_kind_of_bar(line);
  note_health(line, false);
  note_named_series(text);
  note_memory(line);
  if (value) {
    const std::optional<Step> own_step = ScannedLine(bar.fields).step();
    record({.source = Source::kBarField,
            .bar = bar_.number(),
            .pass = own_step ? 0 : bar_.pass(),
            .step = own_step ? own_step->number : bar.count,
            .value = value->value});
  }
  if (line.gradient_norm() && !std::isfinite(*line.gradient_norm())) {
    marks_.skipped({.is_step_report = true});
  }
}

// For a sweep without a metric: the time of each step since the last that was timed.
std::optional<double> RankLog::step_time_s() {
  if (!query_.metric().is_timed_by_us() || state_.step_number <= timed_step_) return std::nullopt;
  const double steps = state_.step_number - std::exchange(timed_step_, state_.step_number);
  return (now_.elapsed_s - std::exchange(timed_step_s_, now_.elapsed_s)) / steps;
}

// Both are 0 where the line does not give them.
void RankLog::note_step(std::int64_t number, std::int64_t total) {
  const bool last = total > 0 && number == total;
  ++state_.steps;
  state_.step_number = position_             ? by_lines_.overall
                       : by_bar_.overall > 0 ? by_bar_.overall
                                             : state_.steps;
  if (total > 0) state_.total_steps = total;
  if (number > 0) state_.at_last_step = last;
  state_.last_step_s = now_.elapsed_s;
  state_.complete_s.reset();
  is_evaluating_ = false;
  // After the last step of an epoch or a run, scripts evaluate and save, often in silence.
  state_.paused_s = last ? std::optional(now_.elapsed_s) : std::nullopt;
  carry_on();
}

void RankLog::saw_step_inside(Moment now) {
  if (stopped_) return;
  ++steps_inside_;
  state_.last_step_s = now.elapsed_s;
  state_.complete_s.reset();
  state_.paused_s.reset();
  // It may be of a step before the failure, since the two are read from different files.
  if (!failures_.failure() || failures_.failure()->elapsed_s + 1 < now.elapsed_s) carry_on();
}

// Before the steps, a job may try batch sizes until one fits.
void RankLog::carry_on() {
  state_.outlived_ooms += failures_.take_oom_notice() && state_.steps + steps_inside_ > 1;
  failures_.carried_on();
}

void RankLog::note_health(const ScannedLine& line, bool may_be_summary) {
  // An auxiliary loss on a line of its own says nothing about the training loss before it.
  if (!line.loss_is_auxiliary() || loss_step_ < 0) {
    extend(state_.loss, line.loss(), state_.steps, line.text());
  }
  extend(state_.gradient, line.gradient_norm(), state_.steps, line.text());
  const auto add = [&](int series, std::optional<double> value) {
    if (value) curves_.add({series, state_.step_number, state_.rank, *value});
  };
  // The mean of an epoch or of the run must not replace the loss of its last step.
  if (line.loss() && !line.loss_is_auxiliary() &&
      !(may_be_summary && loss_step_ == state_.step_number)) {
    add(kLoss, line.loss());
    loss_step_ = state_.step_number;
  }
  add(kGradientNorm, line.gradient_norm());
  constexpr std::int64_t kStepsWithRate = 64;  // looking for it is slow
  for (const char* name : {"lr", "learning_rate", "learning rate"}) {
    const auto rate = state_.steps <= kStepsWithRate ? find_value(line.text(), name) : std::nullopt;
    if (rate) add(kLearningRate, rate->value);
  }
}

// They may stand on lines of their own, such as a summary at the end.
void RankLog::note_named_series(std::string_view text) {
  int series = kFirstNamedSeries;
  for (const std::string& name : query_.metric().series) {
    if (const std::optional<Number> number = find_value(text, name))
      curves_.add({series, state_.step_number, state_.rank, number->value});
    ++series;
  }
}

void RankLog::note_memory(const ScannedLine& line) {
  if (line.memory_column()) memory_column_ = line.memory_column();
  MemoryPeaks printed = line.memory();
  if (memory_column_ && !printed.reserved_mib && !printed.allocated_mib)
    printed = memory_column_->read(prefix_.split(line.text()).text);
  if ((printed.reserved_mib || printed.allocated_mib) && !line.is(Role::kNotMemory)) {
    memory_.report(printed, state_.steps);
    for (const auto& [series, mib] : {std::pair(kReservedMemory, printed.reserved_mib),
                                      {kAllocatedMemory, printed.allocated_mib}}) {
      if (mib) curves_.add({series, state_.step_number, state_.rank, *mib});
    }
  }
}

void RankLog::record(Reading reading) {
  reading.rank = state_.rank;
  reading.elapsed_s = now_.elapsed_s;
  if (reading.source < Source::kBarRate) reading.smoothed = query_.is_running_time();
  marks_.record(reading, state_.step_number);
}

}  // namespace partune::tuner

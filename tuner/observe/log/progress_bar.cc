#include "tuner/observe/log/progress_bar.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "tuner/observe/log/scanned_line.h"

namespace partune::tuner {
namespace {

constexpr std::size_t kNone = std::string_view::npos;

// Reads "03:20" or "1:03:20", and returns where it ends.
std::size_t read_clock(std::string_view line, std::size_t at, double& seconds) {
  for (int parts = 1;; ++parts) {
    unsigned part = 0;
    const auto read = std::from_chars(line.data() + at, line.data() + line.size(), part);
    if (read.ec != std::errc()) return kNone;
    seconds = seconds * 60 + part;
    at = read.ptr - line.data();
    if (letter_at(line, at) != ':' || parts == 3) return parts > 1 ? at : kNone;
    ++at;
  }
}

// Reads "7/14", "7/?" or "7it" at the end of the text, and the label before it.
bool read_counts(std::string_view head, bool has_total, Bar& bar) {
  const std::size_t start = head.find_last_of(" |") + 1;
  const char* const end = head.data() + head.size();
  const auto read = std::from_chars(head.data() + start, end, bar.count);
  if (read.ec != std::errc() || read.ptr == end || bar.count < 0) return false;
  if (!has_total && !is_letter(*read.ptr)) return false;
  if (*read.ptr == '/') std::from_chars(read.ptr + 1, end, bar.total);
  std::string_view label = head.substr(0, std::min({start, head.find("%|"), head.find('|')}));
  if (letter_at(head, label.size()) == '%') {
    label = label.substr(0, label.find_last_not_of("0123456789") + 1);
  }
  bar.label = label.substr(0, label.find_last_not_of(": ") + 1);
  return true;
}

std::size_t closing_bracket(std::string_view line, std::size_t at) {
  for (int depth = 1; at < line.size(); ++at) {
    if (line[at] == '[') ++depth;
    if (line[at] == ']' && --depth == 0) return at;
  }
  return kNone;
}

// The line ends before the bar's closing bracket.
void read_rate_and_fields(std::string_view line, std::size_t clock_end, Bar& bar) {
  std::size_t comma = line.find(',', clock_end);
  if (comma == kNone) return;
  bar.rate = number_at(line, skip_spaces(line, comma + 1));
  if (bar.rate) {
    const std::size_t unit = skip_spaces(line, bar.rate->end);
    comma = std::min(line.find(',', unit), line.size());
    bar.rate_unit = line.substr(unit, comma - unit);
  }
  bar.fields = line.substr(comma);
}

// "50% ━━━─── 7/14 1.8it/s 3.9s<3.9s", where the clock may also read "2:03".
std::optional<Bar> parse_bare_bar(std::string_view line) {
  const std::size_t percent = line.find('%');
  if (percent == kNone || !has_at(line, percent, "% \xe2")) return std::nullopt;
  const std::size_t counts = line.find(' ', percent + 2);
  const std::size_t counts_end = counts == kNone ? kNone : line.find(' ', counts + 1);
  if (counts_end == kNone) return std::nullopt;
  Bar bar{.rate_rises_from_zero = true, .end = line.size()};
  if (!read_counts(line.substr(0, counts_end), true, bar) || bar.total == 0) return std::nullopt;
  bar.label = line.substr(0, std::min(line.rfind(':', percent), percent));
  if (bar.count == 0) return bar;
  bar.rate = number_at(line, skip_spaces(line, counts_end));
  if (!bar.rate) return std::nullopt;
  bar.rate_unit = line.substr(bar.rate->end, 4);
  if (bar.rate_unit != "it/s" && bar.rate_unit != "s/it") return std::nullopt;
  const std::size_t clock = skip_spaces(line, bar.rate->end + 4);
  if (const auto seconds = number_at(line, clock)) {
    bar.clock_s = std::floor(seconds->value);
  } else {
    read_clock(line, clock, bar.clock_s);
  }
  return bar;
}

// 0 if the bar shows no rate.
double seconds_a_step(const Bar& bar) {
  if (!bar.rate || !(bar.rate->value > 0)) return 0;
  return bar.rate_is_seconds() ? bar.rate->value : 1 / bar.rate->value;
}

// "Epoch 3", or the "3/40" with which a label begins.
std::optional<std::int64_t> epoch_in(const ScannedLine& label) {
  if (label.epoch()) return label.epoch();
  const std::string_view text = label.text().substr(skip_spaces(label.text(), 0));
  std::int64_t epoch = 0;
  const auto read = std::from_chars(text.data(), text.data() + text.size(), epoch);
  if (read.ec != std::errc() || letter_at(text, read.ptr - text.data()) != '/') return std::nullopt;
  return epoch;
}

}  // namespace

std::optional<Bar> parse_bar(std::string_view line) {
  for (std::size_t open = line.find('[', 2); open != kNone; open = line.find('[', open + 1)) {
    if (line[open - 1] != ' ') continue;
    double clock_s = 0;
    const std::size_t clock_end = read_clock(line, open + 1, clock_s);
    const bool has_total = letter_at(line, clock_end) == '<';
    if (!has_total && letter_at(line, clock_end) != ',') continue;
    Bar bar{.clock_s = clock_s};
    if (!read_counts(line.substr(0, open - 1), has_total, bar)) continue;
    const std::size_t close = closing_bracket(line, clock_end);
    if (close == kNone) break;
    bar.end = close + 1;
    read_rate_and_fields(line.substr(0, close), clock_end, bar);
    return bar;
  }
  return parse_bare_bar(line);
}

void TrainingBar::classify(std::string_view label) {
  if (label == label_) return;
  label_ = label;
  const ScannedLine scanned(label);
  label_epoch_ = epoch_in(scanned);
  label_is_training_ = scanned.is(Role::kTrainingBar);
  label_is_other_ =
      label_is_training_ ? scanned.is(Role::kEvaluation) : scanned.is(Role::kOtherBar);
  label_is_pause_ = scanned.is(Role::kEvaluation) || scanned.is(Role::kSaving);
}

void TrainingBar::start_over() {
  count_ = 0;
  ++pass_;
}

bool TrainingBar::saw_loss() {
  if (std::exchange(doubtful_is_running_, false)) return successor_is_sure_ = true;
  confirmed_ |= count_ > 0;
  return false;
}

void TrainingBar::saw_evaluation_end() {
  if (confirmed_ || !outer_total_ || outer_total_ == total_) return;
  successor_total_ = outer_total_;
  successor_is_sure_ = true;
}

// Of two bars without labels, the first prepared the data or the second evaluates. Both of those
// are quicker than training, except for preparation in a few large pieces.
TrainingBar::Drawing TrainingBar::consider_successor(const Bar& bar) {
  constexpr std::int64_t kFewestTrainingSteps = 5;
  if (confirmed_ || bar.total != successor_total_) return Drawing::kOtherBar;
  // Data is prepared once, so a bar that comes back is the training's.
  confirmed_ = bar.total == former_total_;
  if (confirmed_ || successor_is_sure_ || label_is_training_) return Drawing::kNewStep;
  const bool was_doubtful = std::exchange(doubtful_is_running_, false);
  const bool is_quicker = count_ >= kFewestTrainingSteps && seconds_a_step(bar) < step_s_;
  if (!is_quicker && !was_doubtful) return Drawing::kNewStep;
  doubtful_is_running_ = bar.count != bar.total;
  if (!doubtful_is_running_) successor_total_.reset();
  return Drawing::kDoubtful;
}

TrainingBar::Drawing TrainingBar::draw(const Bar& bar, bool nested) {
  classify(bar.label);
  if (label_is_other_) return Drawing::kOtherBar;
  if (bar.count == 0) {
    // A bar without a label may have been preparing data, if another one starts after it.
    const bool follows = label_is_training_ || (!nested && total_ && count_ >= *total_);
    if (!confirmed_ && follows) successor_total_ = bar.total;
    if (!total_ && !nested) outer_total_ = bar.total;
    if (label_is_training_ && bar.total == total_ && count_ > 0) start_over();
    return Drawing::kEmpty;
  }
  if (bar.total != total_) {
    const Drawing drawing = total_ ? consider_successor(bar) : Drawing::kNewStep;
    if (drawing != Drawing::kNewStep) return drawing;
    former_total_ = std::exchange(total_, bar.total);
    successor_is_sure_ = false;
    count_ = 0;
    pass_ = 0;
    ++number_;
  }
  confirmed_ |= label_is_training_;
  doubtful_is_running_ = false;
  step_s_ = seconds_a_step(bar);
  // A log that is not a terminal may keep only the finished bar of each epoch.
  const std::optional<std::int64_t> last_epoch = std::exchange(epoch_, label_epoch_);
  if (count_ == bar.total && bar.count == count_ && last_epoch && epoch_ > last_epoch &&
      count_ != epoch_) {  // or it is a bar of the epochs themselves
    start_over();
  }
  if (bar.count == count_) return Drawing::kSameStep;
  if (bar.count < count_) start_over();
  count_ = bar.count;
  return Drawing::kNewStep;
}

}  // namespace partune::tuner

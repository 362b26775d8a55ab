// Progress bars in tqdm's format: "Epoch 0: 50%|#####     | 7/14 [00:03<00:03, 1.81it/s, v_num=3]".
// Ultralytics draws them without brackets: "1/3 8.3G: 50% ━━━─── 7/14 1.8it/s 3.9s<3.9s".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tuner/observe/log/fields.h"

namespace partune::tuner {

struct Bar {
  std::string_view label;
  std::int64_t count = 0;
  std::int64_t total = 0;  // 0 if unknown
  double clock_s = 0;      // whole seconds since the bar began
  std::optional<Number> rate;
  std::string_view rate_unit;         // "it/s", "s/it", "batch/s"
  std::string_view fields;            // what follows the rate
  bool rate_rises_from_zero = false;  // its smoothing starts at 0, and not at the first step
  std::size_t end = 0;                // other output may be glued on from here

  bool rate_is_seconds() const { return rate_unit.starts_with("s/"); }
};

std::optional<Bar> parse_bar(std::string_view line);

// Tells one rank's training bar from those for loading data, evaluating and the like.
class TrainingBar {
 public:
  // A doubtful bar is taken for an evaluation, unless a loss is printed while it runs.
  enum class Drawing { kOtherBar, kDoubtful, kEmpty, kNewStep, kSameStep };

  // A nested bar is drawn below one that is still open.
  Drawing draw(const Bar& bar, bool nested);

  // A loss was printed, so the bar that is running is the training's. Returns whether that is the
  // doubtful one, whose drawings are then to be given again.
  bool saw_loss();

  // The bar that has just ended was an evaluation, perhaps one before the first step.
  void saw_evaluation_end();

  // The other bar that was drawn last may be one for evaluating or saving.
  bool other_is_pause() const { return !label_is_other_ || label_is_pause_; }

  int number() const { return number_; }  // of the bars that were taken for the training's so far
  int pass() const { return pass_; }      // how often it started over

 private:
  void classify(std::string_view label);
  void start_over();
  Drawing consider_successor(const Bar& bar);

  std::string label_;  // the last one drawn, and what it says
  std::optional<std::int64_t> label_epoch_;
  bool label_is_other_ = false;
  bool label_is_training_ = false;
  bool label_is_pause_ = false;

  std::optional<std::int64_t> total_;
  std::optional<std::int64_t> successor_total_;
  std::optional<std::int64_t> former_total_;  // of the bar that this one replaced
  std::optional<std::int64_t> outer_total_;   // of one that was opened before it and never moved
  bool successor_is_sure_ = false;
  bool doubtful_is_running_ = false;
  double step_s_ = 0;
  std::int64_t count_ = 0;
  std::optional<std::int64_t> epoch_;  // in the label that came with that count
  bool confirmed_ = false;
  int number_ = 0;
  int pass_ = 0;
};

}  // namespace partune::tuner

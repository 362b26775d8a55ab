// Recovers the steps behind running and smoothed averages, which keep the warm-up for ever.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "tuner/observe/digest.h"

namespace partune::tuner {

struct MetricKind {
  bool is_rate = false;  // then it is averaged over time, and not over steps
  bool is_running_rate = false;
  std::optional<std::size_t> window;  // see Metric::average_window
  bool is_timed_by_us = false;
};

struct Point {
  double value = 0;
  double rounding = 0;   // relative error that differencing may have made of the printed digits
  std::size_t last = 0;  // it stands for the readings after the previous point's, up to this one
};

struct Points {
  std::vector<Point> points;
  bool inverted = false;  // times a step, for a metric that is a rate
};

// Only an average that is declared is undone: by the bar that it stands in, by a known name of a
// rate or of a time (readings that are `smoothed` but no bar's rate), or by the user. A warm-up
// that fades has the same shape as an average, so other values come back as they are.
Points undo_averaging(std::span<const Reading> readings, const MetricKind& kind);

}  // namespace partune::tuner

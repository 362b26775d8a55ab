#include "tuner/observe/log/memory_tracker.h"

#include <algorithm>

namespace partune::tuner {
namespace {

constexpr std::int64_t kWarmUpReports = 2;  // optimiser states appear with the second step
constexpr double kLeastGrowth = 0.0025;

}  // namespace

void MemoryTracker::report(const MemoryPeaks& printed, std::int64_t steps) {
  reserved_.report(printed.reserved_mib, steps);
  allocated_.report(printed.allocated_mib, steps);
}

MemoryPeaks MemoryTracker::peaks(std::int64_t steps) const {
  // The pool holds all that is allocated, so a smaller figure for it is out of date.
  const bool is_stale = reserved_.mib() < allocated_.mib();
  // The pool also grows by caching, which is no leak.
  return {is_stale ? std::nullopt : reserved_.mib(), allocated_.mib(),
          allocated_.is_growing(steps).value_or(reserved_.is_growing(steps).value_or(false))};
}

void MemoryTracker::Peak::report(std::optional<double> mib, std::int64_t steps) {
  if (!mib) return;
  const double peak_mib = std::max(mib_.value_or(0), *mib);
  mib_ = peak_mib;
  // Several reports within a step are one.
  if (steps != steps_at_report_ || steps == 0 || reports_ == 0) ++reports_;
  recent_mib_[(reports_ - 1) % kWindow] = peak_mib;
  steps_at_report_ = steps;
}

std::optional<bool> MemoryTracker::Peak::is_growing(std::int64_t steps) const {
  const std::int64_t window = std::min(kWindow, reports_ - kWarmUpReports);
  const bool reports_ceased = steps - steps_at_report_ > std::max<std::int64_t>(3, steps / 4);
  if (window < 3 || reports_ceased) return std::nullopt;
  const auto before_last = [&](std::int64_t back) {
    return recent_mib_[(reports_ - 1 - back) % kWindow];
  };
  int rises = 0;
  for (std::int64_t back = 1; back < window; ++back) {
    if (before_last(back - 1) > before_last(back)) ++rises;
  }
  return rises >= 2 && before_last(0) > before_last(window / 2) &&
         before_last(0) > before_last(window - 1) * (1 + kLeastGrowth);
}

}  // namespace partune::tuner

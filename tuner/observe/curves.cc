#include "tuner/observe/curves.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace partune::tuner {
namespace {

bool is_memory(int series) { return series >= kReservedMemory && series <= kDeviceMemory; }

bool supersedes(const SeriesPoint& point, const SeriesPoint& kept) {
  if (is_memory(point.series)) return point.value > kept.value;
  // Pipeline stages before the last print a loss of 0 or -1.
  if ((point.value > 0) != (kept.value > 0)) return point.value > 0;
  return point.rank <= kept.rank;
}

// A leak adds as much late as early. The allocator's settling does not, and nor do the ever rarer
// records of batches of varying length. Nothing if the points are too few to tell.
std::optional<Curves::MemoryTrend> trend_of(search::Curve peaks) {
  constexpr std::size_t kSettlingPoints = 3;
  constexpr std::size_t kStretches = 4;
  constexpr std::size_t kLeastStretch = 3;
  constexpr double kLeastShare = 0.5;      // of the mean rise, in every stretch
  constexpr double kLeastLateShare = 0.8;  // of the earlier half's rise, in the later half
  for (std::size_t at = 1; at < peaks.size(); ++at) {
    peaks[at].value = std::max(peaks[at].value, peaks[at - 1].value);
  }
  const std::size_t settling = std::max(kSettlingPoints, peaks.size() / 4);
  if (peaks.size() <= settling + kStretches * kLeastStretch) return std::nullopt;
  const std::size_t stretch = (peaks.size() - settling - 1) / kStretches;
  const auto slope = [&](std::size_t from_end, std::size_t stretches) {
    const search::CurvePoint& last = peaks[peaks.size() - 1 - from_end * stretch];
    const search::CurvePoint& first = *(&last - stretches * stretch);
    return (last.value - first.value) / (last.step - first.step);
  };
  Curves::MemoryTrend trend{.rose_lately = slope(0, 2) > 0};
  trend.keeps_rising = slope(2, 2) > 0 && slope(0, 2) >= kLeastShare * slope(2, 2);
  if (slope(0, 2) < kLeastLateShare * slope(2, 2)) return trend;
  for (std::size_t each = 0; each < kStretches; ++each) {
    if (slope(each, 1) <= kLeastShare * slope(0, kStretches)) return trend;
  }
  trend.steady_mib_per_step = std::min(slope(0, 2), slope(0, kStretches));
  return trend;
}

bool is_level_in_later_half(const search::Curve& peaks) {
  constexpr std::size_t kFewestPoints = 3;
  const auto highest = std::ranges::max_element(peaks, {}, &search::CurvePoint::value);
  return peaks.size() >= kFewestPoints && 2 * (highest - peaks.begin()) < std::ssize(peaks);
}

}  // namespace

Curves::Curves(std::vector<std::string> named) : names_(std::move(named)) {
  names_.insert(names_.begin(),
                {storage::kLossSeries, storage::kNormSeries, storage::kRateSeries,
                 "memory_reserved_mib", "memory_allocated_mib", "memory_device_mib"});
  curves_.resize(names_.size());
}

void Curves::add(const SeriesPoint& point) {
  if (point.series < 0 || point.series >= std::ssize(curves_) || !std::isfinite(point.value))
    return;
  std::vector<Entry>& curve = curves_[point.series];
  const bool is_latest = curve.empty() || curve.back().step < point.step;
  const auto at =
      is_latest ? curve.end() : std::ranges::lower_bound(curve, point.step, {}, &Entry::step);
  if (is_latest || at->step != point.step) {
    curve.insert(at, {point});
  } else if (supersedes(point, *at)) {
    *at = {point};
  }
  if (curve.size() == 3 * kKeptAtEachEnd) {
    curve.erase(curve.begin() + kKeptAtEachEnd, curve.end() - kKeptAtEachEnd);
  }
}

std::vector<SeriesPoint> Curves::take_changed() {
  std::vector<SeriesPoint> changed;
  for (std::vector<Entry>& curve : curves_) {
    for (Entry& entry : curve) {
      if (std::exchange(entry.is_changed, false))
        changed.push_back(static_cast<SeriesPoint&>(entry));
    }
  }
  return changed;
}

bool Curves::has(const std::string& name) const {
  for (std::size_t index = 0; index < curves_.size(); ++index) {
    if (names_[index] == name && !curves_[index].empty()) return true;
  }
  return false;
}

storage::Series Curves::series() const {
  storage::Series series;
  for (std::size_t index = 0; index < curves_.size(); ++index) {
    const std::vector<Entry>& curve = curves_[index];
    if (curve.empty() || series.contains(names_[index])) continue;
    search::Curve& points = series[names_[index]];
    for (std::size_t at = 0; at < curve.size(); ++at) {
      const bool is_kept = at < kKeptAtEachEnd || at + kKeptAtEachEnd >= curve.size();
      if (is_kept) points.push_back({curve[at].step, curve[at].value});
    }
  }
  return series;
}

Curves::MemoryTrend Curves::memory_trend() const {
  std::int64_t last_step = 0;
  const auto peaks_of = [&](int index) {
    search::Curve peaks;
    peaks.reserve(curves_[index].size());
    for (const Entry& entry : curves_[index]) peaks.push_back({entry.step, entry.value});
    if (!peaks.empty()) last_step = std::max(last_step, peaks.back().step);
    return peaks;
  };
  const search::Curve allocated = peaks_of(kAllocatedMemory);
  const search::Curve reserved = peaks_of(kReservedMemory);
  const search::Curve device = peaks_of(kDeviceMemory);
  // The other two include the allocator's cache, which it gives up before it fails.
  if (!allocated.empty() && 4 * allocated.back().step >= 3 * last_step) {
    if (const auto trend = trend_of(allocated)) return *trend;
    if (is_level_in_later_half(allocated)) return {};
  }
  MemoryTrend fastest;
  for (const search::Curve* peaks : {&allocated, &reserved, &device}) {
    const MemoryTrend trend = trend_of(*peaks).value_or(MemoryTrend{});
    fastest.rose_lately |= trend.rose_lately;
    fastest.keeps_rising |= trend.keeps_rising;
    fastest.steady_mib_per_step = std::max(fastest.steady_mib_per_step, trend.steady_mib_per_step);
  }
  return fastest;
}

}  // namespace partune::tuner

#include "tuner/observe/step_pattern.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "search/model/statistics.h"

namespace partune::tuner {
namespace {

// A step stands out if it is off by both that many deviations and that share of the median.
constexpr double kWarmUpSigmas = 3;
constexpr double kWarmUpShare = 0.03;
constexpr double kBurstSigmas = 4;
constexpr double kBurstShare = 0.05;

// A later change of level is the cluster's doing. Where a point stands for many readings, so is one
// after both this many readings and half of them.
constexpr std::size_t kLongestWarmUp = 64;
constexpr std::size_t kLeastLevelPoints = 3;  // that make a new level, and no longer a burst
constexpr std::size_t kUnsettledPoints = 4;   // among which a slow one is still warm-up

// The median of some points, and their spread around it.
class Band {
 public:
  explicit Band(std::span<const Point> points) {
    std::vector<double> values;
    for (const Point& point : points) values.push_back(point.value);
    centre_ = search::median(values);
    for (double& value : values) value = std::abs(value - centre_);
    // The median deviation of few points is often far too small.
    sigma_ = search::kSigmasPerMad * search::median(values) * (1 + 3.0 / points.size());
  }

  double centre() const { return centre_; }
  double sigma() const { return sigma_; }

  bool holds(const Point& point, double sigmas, double share) const {
    return std::abs(point.value - centre_) <=
           std::max(sigmas * sigma_, std::max(share, point.rounding) * std::abs(centre_));
  }

 private:
  double centre_;
  double sigma_;
};

// Single slow steps vanish, and a change of level stays where it is.
std::vector<double> medians_of_three(std::span<const Point> points) {
  std::vector<double> smooth(points.size());
  for (std::size_t at = 0; at < points.size(); ++at) {
    const std::size_t middle = std::clamp<std::size_t>(at, 1, points.size() - 2);
    const auto [low, high] = std::minmax(points[middle - 1].value, points[middle + 1].value);
    smooth[at] = std::clamp(points[middle].value, low, high);
  }
  return smooth;
}

// The cut that leaves the least spread on both sides.
std::size_t best_cut(const std::vector<double>& values, std::size_t latest) {
  double total = 0;
  for (const double value : values) total += value;
  const double count = values.size();
  std::size_t best = kLeastLevelPoints;
  double most_explained = -1;
  double before = 0;
  for (std::size_t cut = 1; cut <= latest; ++cut) {
    before += values[cut - 1];
    const double gap = before / cut - (total - before) / (count - cut);
    const double explained = gap * gap * cut * (count - cut);
    if (explained <= most_explained) continue;
    most_explained = explained;
    best = cut;
  }
  return best;
}

// The length of a stretch at the start that lies, nearly all of it, on another level than the rest.
std::optional<std::size_t> opening_level(std::span<const Point> points, std::size_t longest) {
  constexpr double kLeastSigmas = 4.5;  // high, since every cut has been tried
  constexpr double kLeastPurity = 0.85;
  if (points.size() <= kLeastLevelPoints || longest == 0) return std::nullopt;
  const std::vector<double> smooth = medians_of_three(points);
  const std::size_t cut = best_cut(smooth, std::min(longest, points.size() - kLeastLevelPoints));
  const Band opening(points.first(cut));
  const Band rest(points.subspan(cut));
  const double gap = opening.centre() - rest.centre();
  const double rest_count = points.size() - cut;
  const double sigma = rest_count < cut ? std::max(opening.sigma(), rest.sigma()) : rest.sigma();
  const double least_gap =
      std::max(std::max(kWarmUpShare, points[cut].rounding) * std::abs(rest.centre()),
               kLeastSigmas * sigma * std::sqrt(1.0 / cut + 1 / rest_count));
  // A fast start is a loader's full queue or a cool card; a long one is just the speed.
  if (std::abs(gap) <= least_gap || (gap < 0 && cut > rest_count)) return std::nullopt;
  const auto is_apart = [&](double value) { return (value - rest.centre()) / gap > 0.5; };
  if (std::count_if(smooth.begin(), smooth.begin() + cut, is_apart) < kLeastPurity * cut)
    return std::nullopt;
  // Nor may the rest keep returning to it.
  if (std::count_if(smooth.begin() + cut, smooth.end(), is_apart) > rest_count / 3)
    return std::nullopt;
  return cut;
}

bool are_evenly_spaced(const std::vector<Burst>& bursts, std::size_t count) {
  if (bursts.size() < 3) return false;
  std::size_t shortest = count;
  std::size_t longest = 0;
  for (std::size_t at = 1; at < bursts.size(); ++at) {
    shortest = std::min(shortest, bursts[at].end - bursts[at - 1].end);
    longest = std::max(longest, bursts[at].end - bursts[at - 1].end);
  }
  return longest <= shortest + 1 + shortest / 10 && bursts.front().begin <= longest &&
         count - bursts.back().end <= longest;
}

// Where very slow steps die out, as when each new shape of the data is compiled; 0 if they do not.
std::size_t end_of_dying_bursts(std::span<const Point> points) {
  constexpr double kMostChance = 0.01;
  const double usual = Band(points).centre();
  std::vector<Burst> slow = find_bursts(points).recurring;
  std::erase_if(slow, [&](const Burst& each) { return each.excess < std::abs(usual); });
  if (slow.size() < 3) return 0;
  // That of so many falling so early, if they came at random.
  const double chance = std::pow(1.0 * slow.back().end / points.size(), slow.size());
  return chance < kMostChance && 2 * slow.back().end <= points.size() ? slow.back().end : 0;
}

}  // namespace

std::size_t warm_up_length(std::span<const Point> times) {
  if (times.size() <= 3) return times.size() - 1;
  const std::size_t latest = std::max(kLongestWarmUp, times.back().last / 2);
  const std::size_t longest = std::clamp<std::size_t>(
      std::ranges::lower_bound(times, latest, {}, &Point::last) - times.begin(), 1, kLongestWarmUp);
  std::size_t length = 1;
  while (const auto more = opening_level(times.subspan(length), longest - length)) length += *more;

  // What is left of it lies above the level of the later half.
  const Band later(times.subspan((length + times.size()) / 2));
  const auto is_slow = [&](std::size_t at) {
    return times[at].value > later.centre() && !later.holds(times[at], kWarmUpSigmas, kWarmUpShare);
  };
  while (length < longest && length + 2 < times.size() && is_slow(length)) ++length;
  for (std::size_t at = length; at < kUnsettledPoints && at + kUnsettledPoints < times.size();
       ++at) {
    const bool stands_out = !later.holds(times[at], kBurstSigmas, kBurstShare);
    if (stands_out && find_bursts(times.subspan(length)).recurring.empty()) length = at + 1;
  }
  return length + end_of_dying_bursts(times.subspan(length));
}

Bursts find_bursts(std::span<const Point> steady_times) {
  constexpr double kFarLarger = 4;
  constexpr std::size_t kMostOneOffs = 2;
  const Band usual(steady_times);
  Bursts found;
  std::vector<Burst>& bursts = found.recurring;
  for (std::size_t at = 0; at < steady_times.size(); ++at) {
    if (usual.holds(steady_times[at], kBurstSigmas, kBurstShare)) continue;
    if (bursts.empty() || bursts.back().end != at) bursts.push_back({at, at});
    ++bursts.back().end;
    bursts.back().excess += steady_times[at].value - usual.centre();
  }
  while (!bursts.empty() && found.one_offs.size() < kMostOneOffs) {
    const auto largest = std::ranges::max_element(
        bursts, {}, [](const Burst& each) { return std::abs(each.excess); });
    const auto is_its_like = [&](const Burst& each) {
      return kFarLarger * each.excess / largest->excess > 1;
    };
    if (largest->end - largest->begin > kLeastLevelPoints ||
        std::ranges::count_if(bursts, is_its_like) > 1)
      break;
    found.one_offs.push_back(*largest);
    bursts.erase(largest);
  }
  found.are_regular = are_evenly_spaced(bursts, steady_times.size());
  return found;
}

}  // namespace partune::tuner

#include "tuner/observe/score.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "search/model/statistics.h"
#include "tuner/observe/step_pattern.h"

namespace partune::tuner {
namespace {

using search::median;
using search::small_sample_factor;

constexpr double kLeastNoise = 0.001;  // equal values are rounded, not exact
// Logs are read in bursts, so our clock can time only stretches of this length.
constexpr double kShortestTimedS = 0.25;
constexpr double kClockErrorS = 0.03;  // of such a stretch

// What can be added up: times for a rate, and otherwise the values themselves.
struct Times {
  std::vector<Point> points;
  std::vector<std::size_t> firsts;  // beside each point, its first reading
  std::vector<double> weights;      // and how many readings it stands for
  bool inverted = false;
  std::size_t warm_up = 0;  // in points
};

Points in_timed_stretches(std::span<const Reading> readings) {
  Points stretches;
  std::size_t first = 0;
  double sum = 0;
  for (std::size_t at = 0; at < readings.size(); ++at) {
    sum += readings[at].value;
    const bool is_apart = at == 0 || readings[at].skipped || readings[at].spans_pause;
    const bool is_all = at + 1 == readings.size() && stretches.points.size() < 2;
    if (!is_apart && !is_all &&
        readings[at].elapsed_s - readings[first - 1].elapsed_s < kShortestTimedS)
      continue;
    stretches.points.push_back({.value = std::exchange(sum, 0) / (at + 1 - first), .last = at});
    first = at + 1;
  }
  return stretches;
}

Times times_of(std::span<const Reading> readings, const MetricKind& kind) {
  const auto [points, inverted] =
      kind.is_timed_by_us ? in_timed_stretches(readings) : undo_averaging(readings, kind);
  // A rate of zero is printed before anything was measured.
  const auto positive =
      std::ranges::count_if(points, [](const Point& point) { return point.value > 0; });
  const bool inverts = kind.is_rate && !inverted && 2 * positive > std::ssize(points);
  const bool always_pauses =
      std::ranges::count(readings, true, &Reading::spans_pause) > 0.7 * readings.size();
  const auto is_no_step = [&](const Reading& reading) {
    return reading.skipped || (reading.spans_pause && !always_pauses);
  };
  Times times{.inverted = inverted || inverts};
  std::size_t next = 0;
  for (Point point : points) {
    const std::size_t first = std::exchange(next, point.last + 1);
    if (std::ranges::any_of(readings.subspan(first, next - first), is_no_step)) continue;
    if (inverts && !std::isnormal(std::max(point.value, 0.0))) continue;
    if (inverts) point.value = 1 / point.value;
    times.points.push_back(point);
    times.firsts.push_back(first);
    times.weights.push_back(kind.is_timed_by_us ? next - first : 1);
  }
  return times;
}

// Sets the error and the drift of a score whose value is the mean of these.
void describe_spread(const std::vector<double>& values, Score& score) {
  const double count = values.size();
  if (values.size() < 2) return;
  const double scale = score.value == 0 ? 1 : std::abs(score.value);
  double squares = 0;
  double neighbours = 0;
  double moment = 0;
  double previous = 0;
  for (std::size_t index = 0; index < values.size(); ++index) {
    const double deviation = (values[index] - score.value) / scale;
    squares += deviation * deviation;
    neighbours += deviation * previous;
    moment += deviation * (index - (count - 1) / 2);
    previous = deviation;
  }
  const double sigma = std::max(std::sqrt(squares / (count - 1)), kLeastNoise);
  const double correlation = squares > 0 ? std::clamp(neighbours / squares, 0.0, 0.9) : 0;
  score.error = scale * sigma * std::sqrt((1 + correlation) / (1 - correlation) / count) *
                small_sample_factor(count - 1);

  const double leverage = count * (count * count - 1) / 12;
  const double slope = moment / leverage;
  const double unexplained = (squares - slope * moment) / std::max(1.0, count - 2);
  constexpr double kSignificantT = 2;
  if (slope * moment > kSignificantT * kSignificantT * unexplained) {
    score.drift = std::abs(slope) * (count - 1);
  }
}

// By the clock, as the median of a few stretches: lines are read in bursts, and evaluation takes
// time.
std::optional<double> typical_step_s(std::span<const Reading> readings) {
  constexpr std::size_t kStretches = 5;
  const std::size_t stride = std::max<std::size_t>(1, readings.size() / kStretches);
  std::vector<double> times_s;
  for (std::size_t end = stride; end < readings.size(); end += stride) {
    const Reading& from = readings[end - stride];
    const Reading& to = readings[end];
    const double steps = from.pass == to.pass ? to.step - from.step : 0;
    if (steps > 0) times_s.push_back((to.elapsed_s - from.elapsed_s) / steps);
  }
  if (times_s.empty()) return std::nullopt;
  const double step_s = median(times_s);
  return step_s > 0 ? std::optional(step_s) : std::nullopt;
}

// Slow steps that come regularly are averaged over whole cycles, so that it makes no difference
// where in a cycle the trial ended. Wherever slow steps are many, it is cycles that vary by chance,
// and not steps.
void average(std::span<const Point> steady, std::span<const double> weights, const Bursts& bursts,
             Score& score) {
  constexpr std::size_t kManyBursts = 8;
  struct Part {
    double sum = 0;
    double weight = 0;
  };
  const auto part_of = [&](std::size_t begin, std::size_t end) {
    Part part;
    for (std::size_t at = begin; at < end; ++at)
      part = {part.sum + weights[at] * steady[at].value, part.weight + weights[at]};
    return part;
  };
  const std::vector<Burst>& slow = bursts.recurring;
  const Part whole =
      bursts.are_regular ? part_of(slow.front().end, slow.back().end) : part_of(0, steady.size());
  score.value = whole.sum / whole.weight;

  std::vector<Part> parts;
  if (bursts.are_regular || slow.size() >= kManyBursts) {
    for (std::size_t at = 1; at < slow.size(); ++at)
      parts.push_back(part_of(slow[at - 1].end, slow[at].end));
  } else {
    for (std::size_t at = 0; at < steady.size(); ++at) {
      if (weights[at] > 0) parts.push_back(part_of(at, at + 1));
    }
  }
  std::vector<double> values;
  values.reserve(parts.size());
  for (const Part& part : parts) {
    values.push_back(score.value +
                     (part.sum - score.value * part.weight) * parts.size() / whole.weight);
  }
  describe_spread(values, score);
}

double median_time(std::span<const Point> points) {
  std::vector<double> values;
  for (const Point& point : points) values.push_back(point.value);
  return median(std::move(values));
}

// A step that was left out as a one-off costs the same as the score.
search::Curve step_costs(const Times& times, std::span<const std::size_t> steps_before,
                         double mean) {
  constexpr std::size_t kMostPoints = 128;
  const std::size_t stride = (times.points.size() - 1) / kMostPoints + 1;
  search::Curve costs;
  double sum = 0;
  double steps = 0;
  for (std::size_t at = 0; at < times.points.size(); ++at) {
    const Point& point = times.points[at];
    const double count = point.last + 1 - times.firsts[at];
    sum += count * (times.weights[at] == 0 ? 1 : point.value / mean);
    steps += count;
    const bool is_last = at + 1 == times.points.size();
    if (at % stride != 0 && at + 1 != times.warm_up && !is_last) continue;
    costs.push_back({static_cast<std::int64_t>(steps_before[point.last + 1]),
                     std::exchange(sum, 0) / std::exchange(steps, 0)});
  }
  return costs;
}

}  // namespace

Score estimate_score(std::span<const Reading> readings, const MetricKind& kind) {
  Times times = times_of(readings, kind);
  std::vector<std::size_t> steps_before{0};  // each reading, and the end
  for (const Reading& reading : readings)
    steps_before.push_back(steps_before.back() + (reading.skipped ? 0 : 1));
  Score score{.steady = std::vector<bool>(readings.size()), .steps = steps_before.back()};
  if (times.points.empty()) return score;

  const std::size_t warm_up = times.warm_up = warm_up_length(times.points);
  const auto steady = std::span(times.points).subspan(warm_up);
  const auto weights = std::span(times.weights).subspan(warm_up);
  const auto firsts = std::span(times.firsts).subspan(warm_up);
  score.warm_up = steps_before[firsts[0]];

  Bursts bursts = find_bursts(steady);
  if (kind.is_timed_by_us) {
    const auto is_only_read_late = [&](const Burst& burst) {
      return std::abs(burst.excess) * weights[burst.begin] <
             kClockErrorS * (burst.end - burst.begin);
    };
    if (std::erase_if(bursts.recurring, is_only_read_late) > 0) bursts.are_regular = false;
    std::erase_if(bursts.one_offs, is_only_read_late);
  }
  double unproven_excess = 0;
  for (const Burst& burst : bursts.one_offs) {
    std::fill(weights.begin() + burst.begin, weights.begin() + burst.end, 0);
    score.dropped_one_off = true;
    if (burst.excess < 0) continue;
    const std::size_t proven_at = 2 * steps_before[steady[burst.end - 1].last + 1] + 2;
    score.one_off_proven_at = std::max(score.one_off_proven_at, proven_at);
    if (score.steps < proven_at) unproven_excess += burst.excess;
  }
  if (const auto& recurring = bursts.recurring; recurring.size() >= 2) {
    score.stall_period =
        (firsts[recurring.back().begin] - firsts[recurring.front().begin]) / (recurring.size() - 1);
  }
  for (std::size_t at = 0; at < steady.size(); ++at) {
    if (weights[at] == 0) continue;
    std::fill(score.steady.begin() + firsts[at], score.steady.begin() + steady[at].last + 1, true);
    ++score.steady_count;
  }

  average(steady, weights, bursts, score);
  // The score is that much too good if the dropped step was the first of a series.
  if (score.error) score.error = std::hypot(*score.error, unproven_excess / steady.size() / 2);
  if (warm_up > 0 && score.value > 0) {
    score.warm_up_depth = median_time(std::span(times.points).first(warm_up)) / score.value;
  }
  for (const auto* some : {&bursts.one_offs, &bursts.recurring}) {
    for (const Burst& burst : *some) {
      const double time = steady[burst.begin].value;
      if (time > 0) score.fastest_step = std::max(score.fastest_step, score.value / time);
    }
  }
  if (times.inverted && score.value <= 0) {
    // No average can have jumped like that.
    return {.value = readings.back().value,
            .steady = std::move(score.steady),
            .steps = score.steps,
            .steady_count = 1};
  }
  if (score.value > 0 && std::isnormal(score.value))
    score.step_costs = step_costs(times, steps_before, score.value);
  score.is_inverted = times.inverted;
  if (times.inverted) {
    if (score.error) *score.error /= score.value * score.value;
    score.value = 1 / score.value;
  }
  score.ends_steady = weights.size() >= 2 && weights.back() > 0 && weights.end()[-2] > 0 &&
                      !readings.back().skipped;
  const auto timed = readings.subspan(std::max<std::size_t>(firsts[0], 1) - 1);
  score.steady_span_s = timed.back().elapsed_s - timed.front().elapsed_s;
  score.step_s = typical_step_s(timed);
  if (timed.back().pass == timed.front().pass && timed.back().step > timed.front().step) {
    score.steps_a_reading =
        static_cast<double>(timed.back().step - timed.front().step) / (timed.size() - 1);
  }
  return score;
}

}  // namespace partune::tuner

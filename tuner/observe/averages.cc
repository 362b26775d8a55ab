#include "tuner/observe/averages.h"

#include <algorithm>
#include <cmath>

namespace partune::tuner {
namespace {

constexpr double kTqdmSmoothing = 0.3;
constexpr double kRounding = 0.01;  // three significant digits, at both ends of a difference
constexpr std::size_t kMostDifferences = 32;
constexpr double kLeastValue = 1e-30;  // less is printed before anything was measured

struct Increment {
  double time = 0;
  double steps = 0;
};

bool is_bar_rate(const Reading& reading) { return reading.source >= Source::kBarRate; }

// How many steps each reading adds to the average.
double steps_added(std::span<const Reading> readings, std::size_t index) {
  const Reading& reading = readings[index];
  if (index > 0 && readings[index - 1].pass == reading.pass) {
    return reading.step - readings[index - 1].step;
  }
  if (is_bar_rate(reading)) return std::max<double>(1, reading.step);
  // The first number says little: runs resume, and DeepSpeed leaves out its first two steps. But
  // steps that are logged as 1, 10, 20 began at 1.
  const bool has_next = index + 1 < readings.size() && readings[index + 1].pass == reading.pass;
  const double gap = has_next ? readings[index + 1].step - reading.step : 1;
  return index == 0 ? std::min(gap, std::max<double>(1, reading.step)) : gap;
}

// The printed average is a sum of times over a sum of steps.
struct Averaging {
  bool is_rate = false;
  double keep = 1;           // both sums are multiplied by this before each addition
  std::size_t window = 0;    // if not 0, they hold only so many readings
  double earlier_steps = 0;  // that they held before the first reading's
};

std::vector<Increment> increments(std::span<const Reading> readings, const Averaging& how) {
  std::vector<Increment> result(readings.size());
  Increment sum{.steps = how.earlier_steps};
  for (std::size_t index = 0; index < readings.size(); ++index) {
    const Reading& reading = readings[index];
    if (reading.value < kLeastValue) continue;
    if (index > 0 && is_bar_rate(reading) && reading.pass != readings[index - 1].pass) sum = {};
    if (how.window > 0 && index >= how.window) {
      sum.time -= result[index - how.window].time;
      sum.steps -= result[index - how.window].steps;
    }
    const double added = steps_added(readings, index);
    const double steps = how.keep * sum.steps + added;
    const double time = steps * (how.is_rate ? 1 / reading.value : reading.value);
    result[index] = {time - how.keep * sum.time, index == 0 ? steps : added};
    sum = {time, steps};
  }
  return result;
}

Points differences(std::span<const Reading> readings, const Averaging& how) {
  // Late in a long run one step moves a running average by less than its last digit.
  const std::size_t stride = how.keep == 1 ? (readings.size() - 1) / kMostDifferences + 1 : 1;
  const std::vector<Increment> parts = increments(readings, how);
  // What the score leaves out must not take its neighbours with it.
  const auto stands_alone = [&](std::size_t index) {
    return index < readings.size() && (readings[index].skipped || readings[index].spans_pause);
  };
  Points result{.inverted = how.is_rate};
  Increment block;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    block.time += parts[index].time;
    block.steps += parts[index].steps;
    const bool ends_block =
        (parts.size() - 1 - index) % stride == 0 || stands_alone(index) || stands_alone(index + 1);
    if (!ends_block || block.steps == 0) continue;
    const double amplification = how.keep == 1 ? result.points.size() + 1 : 1 / (1 - how.keep);
    result.points.push_back({block.time / block.steps, kRounding * amplification, index});
    block = {};
  }
  return result;
}

// The log-likelihood of a bar's rates, if steps take alike and the bar averages in that way. The
// longer an average remembers, the less one step can move it, and the more a small move proves.
double plausibility(std::span<const Reading> readings, bool is_rate, double keep) {
  constexpr std::size_t kWarmUpReadings = 2;
  std::vector<double> steps_s;
  double leverage = 0;
  double remembered = 0;
  for (const Increment& part : increments(readings, {is_rate, keep})) {
    if (part.steps <= 0) continue;
    remembered = keep * remembered + part.steps;
    steps_s.push_back(part.time / part.steps);
    if (steps_s.size() > kWarmUpReadings) leverage += std::log(remembered / part.steps);
  }
  if (steps_s.size() <= 2 * kWarmUpReadings) return 0;
  const std::span steady = std::span(steps_s).subspan(kWarmUpReadings);
  std::ranges::sort(steady);
  const double median_s = steady[steady.size() / 2];
  double deviations_s = kLeastValue;
  for (const double step_s : steady) deviations_s += std::abs(step_s - median_s);
  return leverage - steady.size() * std::log(deviations_s);
}

// The bar's clock shows only whole seconds, so in a short run it cannot give the smoothing away.
bool is_smoothed(std::span<const Reading> readings, bool is_rate) {
  if (std::ranges::any_of(readings, &Reading::smoothed)) return true;
  const auto first_pass =
      readings.first(std::ranges::upper_bound(readings, readings.front().pass, {}, &Reading::pass) -
                     readings.begin());
  return plausibility(first_pass, is_rate, 1 - kTqdmSmoothing) >
         plausibility(first_pass, is_rate, 1);
}

Points as_printed(std::span<const Reading> readings) {
  Points result;
  for (std::size_t index = 0; index < readings.size(); ++index) {
    result.points.push_back({.value = readings[index].value, .last = index});
  }
  return result;
}

double mean_time(std::span<const Increment> parts) {
  Increment sum;
  for (const Increment& part : parts) sum = {sum.time + part.time, sum.steps + part.steps};
  return sum.time / sum.steps;
}

// Between the thirds of all steps but the first, relative to the slowest.
double spread_of_thirds(std::span<const Reading> readings, const Averaging& how) {
  const std::vector<Increment> parts = increments(readings, how);
  const std::size_t third = (parts.size() - 1) / 3;
  const auto mean = [&](std::size_t back) {
    return mean_time(std::span(parts).last(back * third).first(third));
  };
  const auto [low, high] = std::minmax({mean(1), mean(2), mean(3)});
  return low > 0 ? (high - low) / high : 1;
}

// Where step numbers begin late, the average may have begun with them or with step 1.
Averaging averaging_since_start(std::span<const Reading> readings, bool is_rate) {
  constexpr std::size_t kFewestReadings = 10;
  const Averaging resumed{is_rate};
  const double earlier_steps = readings.front().step - steps_added(readings, 0);
  if (readings.size() < kFewestReadings || earlier_steps < kFewestReadings) return resumed;
  const Averaging continued{.is_rate = is_rate, .earlier_steps = earlier_steps};
  return spread_of_thirds(readings, continued) < spread_of_thirds(readings, resumed) / 2 ? continued
                                                                                         : resumed;
}

}  // namespace

Points undo_averaging(std::span<const Reading> readings, const MetricKind& kind) {
  if (readings.empty()) return {};
  if (is_bar_rate(readings.front())) {
    const bool is_rate = readings.front().source == Source::kBarRate;
    return differences(readings,
                       {is_rate, is_smoothed(readings, is_rate) ? 1 - kTqdmSmoothing : 1});
  }
  const bool is_declared = kind.is_running_rate || kind.window || readings.front().smoothed;
  if (!is_declared || readings.back().value < kLeastValue) return as_printed(readings);
  const bool is_rate = kind.is_running_rate || (kind.window && kind.is_rate);
  return differences(readings, kind.window > 0
                                   ? Averaging{.is_rate = is_rate, .window = *kind.window}
                                   : averaging_since_start(readings, is_rate));
}

}  // namespace partune::tuner

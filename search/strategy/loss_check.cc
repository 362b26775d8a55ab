#include "search/strategy/loss_check.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "search/model/statistics.h"

namespace partune::search {
namespace {

constexpr std::size_t kLeastSharedSteps = 5;
constexpr double kSigmasOfAFault = 5;
// Shares of the others' loss. Another seed may shift a curve by some percent however smooth it is.
constexpr double kLeastLevelFault = 0.2;
constexpr double kLeastFall = 0.03;
constexpr double kLeastShareOfFall = 0.2;

bool is_all_zero(const Curve& curve) {
  return curve.size() >= kLeastSharedSteps &&
         std::ranges::count(curve, 0.0, &CurvePoint::value) == std::ssize(curve);
}

double mean_over(std::span<const double> values) {
  double sum = 0;
  for (const double value : values) sum += value;
  return sum / values.size();
}

// From one step to the next, whatever the trend.
double step_noise(const std::vector<double>& values) {
  double squares = 0;
  for (std::size_t at = 2; at < values.size(); ++at) {
    squares += std::pow(values[at] - 2 * values[at - 1] + values[at - 2], 2);
  }
  // From few steps the estimate is often far too small.
  return std::sqrt(squares / 6 / (values.size() - 2)) * (1 + 3.0 / values.size());
}

// Of sorted values, without one that equals `left_out` if that is given.
double median_without(const std::vector<double>& sorted, std::optional<double> left_out) {
  const std::size_t gap =
      left_out ? std::ranges::lower_bound(sorted, *left_out) - sorted.begin() : sorted.size();
  const std::size_t count = sorted.size() - (left_out ? 1 : 0);
  const auto kept = [&](std::size_t at) { return sorted[at < gap ? at : at + 1]; };
  return (kept((count - 1) / 2) + kept(count / 2)) / 2;
}

// One curve beside a median. Falls are shares of a curve's own size, and the rest of the median's.
struct Departure {
  double level = 0;  // over the later half
  double level_noise = 0;
  double fall = 0;  // from the first third to the last
  double others_fall = 0;
  double fall_noise = 0;
};

using LossesByStep = std::map<std::int64_t, std::vector<double>>;

enum class Against { kOthers, kAll };

std::optional<Departure> departure_of(const Curve& curve, const LossesByStep& losses,
                                      Against against, std::size_t least_curves) {
  std::vector<double> own;
  std::vector<double> others;
  for (const auto& [step, value] : curve) {
    const std::vector<double>& all = losses.at(step);
    if (all.size() < least_curves) continue;
    own.push_back(value);
    others.push_back(
        median_without(all, against == Against::kAll ? std::nullopt : std::optional(value)));
  }
  if (own.size() < kLeastSharedSteps) return std::nullopt;
  const std::size_t half = own.size() / 2;
  const std::size_t third = own.size() / 3;
  const double usual = mean_over(std::span(others).last(half));
  const double size = std::abs(usual);
  if (size == 0) return std::nullopt;
  const double noise = std::hypot(step_noise(own), step_noise(others)) / size;
  const auto fall_of = [&](std::span<const double> values) {
    const double first = mean_over(values.first(third));
    const double last = mean_over(values.last(third));
    return first == last ? 0 : (first - last) / std::max(std::abs(first), std::abs(last));
  };
  return Departure{(mean_over(std::span(own).last(half)) - usual) / size, noise / std::sqrt(half),
                   fall_of(own), fall_of(others), noise * std::sqrt(2.0 / third)};
}

// The right level is the middle candidate's, if most agree with it. Otherwise nobody can tell.
void add_level_faults(const std::map<std::size_t, Departure>& departures,
                      std::vector<LossFault>& faults) {
  std::vector<Departure> sorted;
  sorted.reserve(departures.size());
  for (const auto& [at, departure] : departures) sorted.push_back(departure);
  if (sorted.size() < 2) return;
  std::ranges::sort(sorted, {}, &Departure::level);
  const Departure& middle = sorted[sorted.size() / 2];
  const auto distance = [&](const Departure& each) {
    return std::abs(each.level - middle.level) /
           std::max(std::abs(1 + each.level), std::abs(1 + middle.level));
  };
  const auto agrees = [&](const Departure& each, double scatter) {
    const double noise = std::max(each.level_noise, middle.level_noise) /
                         std::max(1.0, 1 + std::max(each.level, middle.level));
    return !(distance(each) >
             std::max(kLeastLevelFault, kSigmasOfAFault * std::hypot(scatter, noise)));
  };
  std::vector<double> of_agreeing;
  for (const Departure& each : sorted) {
    if (agrees(each, 0)) of_agreeing.push_back(distance(each));
  }
  const bool is_settled = 2 * of_agreeing.size() > sorted.size();
  const double scatter = kSigmasPerMad * median(of_agreeing);
  for (const auto& [at, departure] : departures) {
    if (!is_settled) faults[at] = LossFault::kDisputed;
    if (is_settled && !agrees(departure, scatter)) faults[at] = LossFault::kOffLevel;
  }
}

bool fails_to_fall(const Departure& departure) {
  return departure.others_fall > kLeastFall &&
         departure.fall < kLeastShareOfFall * departure.others_fall &&
         departure.others_fall - departure.fall > kSigmasOfAFault * departure.fall_noise;
}

}  // namespace

std::vector<LossFault> find_loss_faults(std::span<const Curve* const> curves) {
  std::vector<LossFault> faults(curves.size(), LossFault::kNone);
  std::vector<std::size_t> compared;
  LossesByStep losses;
  for (std::size_t at = 0; at < curves.size(); ++at) {
    if (curves[at]->size() < kLeastSharedSteps || is_all_zero(*curves[at])) continue;
    compared.push_back(at);
    for (const auto& [step, value] : *curves[at]) losses[step].push_back(value);
  }
  if (compared.empty()) return faults;
  for (auto& [step, values] : losses) std::ranges::sort(values);
  for (std::size_t at = 0; at < curves.size(); ++at) {
    if (is_all_zero(*curves[at])) faults[at] = LossFault::kZero;
  }

  // The few that ran for longer may share a fault, so the steps that most have are judged apart.
  const std::size_t most = std::max<std::size_t>(2, compared.size() / 2 + 1);
  std::map<std::size_t, Departure> departures;
  for (const std::size_t at : compared) {
    for (const std::size_t least_curves : {most, std::size_t{2}}) {
      const auto departure = departure_of(*curves[at], losses, Against::kOthers, least_curves);
      if (departure && fails_to_fall(*departure)) faults[at] = LossFault::kNotFalling;
    }
    const auto departure = departure_of(*curves[at], losses, Against::kAll, most);
    if (departure && faults[at] == LossFault::kNone) departures[at] = *departure;
  }
  add_level_faults(departures, faults);
  return faults;
}

}  // namespace partune::search

#include "search/strategy/same_training.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "search/model/statistics.h"

namespace partune::search {
namespace {

// Shares of the user's value, below which nothing counts however sure it is.
struct Limits {
  double exact;       // same data, no random numbers: only the order of sums differs
  double half_exact;  // the same in 16 bits or fewer
  double reseeded;    // other data or other dropout
};
constexpr Limits kLossLimits{0.003, 0.02, 0.05};
constexpr Limits kNormLimits{0.01, 0.05, 0.1};
constexpr double kLateLimit = 0.2;  // runs drift apart as they go on
constexpr double kCountLimit = 0.02;
constexpr double kLengthLimit = 0.05;  // each epoch's steps are rounded
constexpr double kTokensLimit = 0.25;  // other samples have other lengths
constexpr double kSameData = 1e-4;
constexpr double kTimesTheReruns = 3;
constexpr double kStandardErrors = 5;
constexpr std::size_t kExactSteps = 3;
constexpr std::size_t kEarlySteps = 8;
constexpr std::size_t kFewestNoisySteps = 4;

double mean(std::span<const double> values) {
  return std::reduce(values.begin(), values.end()) / values.size();
}

double gap(double own, double other) {
  return own == other ? 0 : std::abs(own - other) / std::max(std::abs(own), std::abs(other));
}

// Two curves at the steps that both have.
struct Pairs {
  Pairs(const Curve& own_curve, const Curve& other_curve) {
    for (const auto& [step, value] : own_curve) {
      const auto twin = std::ranges::lower_bound(other_curve, step, {}, &CurvePoint::step);
      if (twin == other_curve.end() || twin->step != step) continue;
      own.push_back(value);
      other.push_back(twin->value);
    }
    double size = 0;
    for (const double value : own) size += std::abs(value) / own.size();
    for (std::size_t at = 0; at < own.size(); ++at) {
      // A loss that nears zero must not turn its noise into a large share.
      const double scale = std::max({std::abs(own[at]), std::abs(other[at]), size / 2});
      shares.push_back(scale > 0 ? (other[at] - own[at]) / scale : 0);
    }
  }

  bool empty() const { return own.empty(); }
  std::size_t first(std::size_t count) const { return std::min(count, own.size()); }

  double typical_gap(std::size_t count = SIZE_MAX) const {
    std::vector<double> sizes(first(count));
    std::ranges::transform(std::span(shares).first(sizes.size()), sizes.begin(),
                           [](double share) { return std::abs(share); });
    return sizes.empty() ? 0 : median(sizes);
  }

  TrainingChange as(TrainingChange::Kind kind, std::size_t begin, std::size_t end) const {
    return {kind, mean(std::span(own).subspan(begin, end - begin)),
            mean(std::span(other).subspan(begin, end - begin))};
  }

  std::vector<double> own;
  std::vector<double> other;
  std::vector<double> shares;
};

// Whether the shares lean to one side by more than the limit, and beyond their own scatter.
bool lean(std::span<const double> shares, double limit) {
  if (shares.size() < kFewestNoisySteps) return false;
  const double centre = mean(shares);
  double squares = 0;
  for (const double share : shares) squares += std::pow(share - centre, 2);
  const double error = std::sqrt(squares / (shares.size() - 1) / shares.size());
  // Few steps may agree by luck.
  const double doubt = std::max(1.0, 1.0 * kEarlySteps / shares.size());
  return std::abs(centre) > std::max(limit, kStandardErrors * doubt * error);
}

// Schedulers are run ahead. Any other schedule hardly moves in a trial, but how far it moves shows
// its pace. One that stands still is in doubt if it is computed from a count of micro batches, or,
// where that cannot be told, if it is set after each of them.
bool keeps_schedule(const Probed& own, const Probed& other) {
  constexpr double kShareOfPeak = 0.05;
  constexpr double kPaceLimit = 0.4;  // half the passes make it 0.5 or more
  const Pairs rates(own.learning_rate, other.learning_rate);
  if (own.passes == other.passes || rates.empty()) return true;
  if (const Pairs ahead(own.rates_ahead, other.rates_ahead); !ahead.empty()) {
    const auto [least, peak] = std::ranges::minmax(ahead.own);
    int apart = 0;  // one point may lie on a jump, but only a later one would show that
    bool is_apart = false;
    for (std::size_t at = 0; at < ahead.own.size(); ++at) {
      is_apart = std::abs(ahead.own[at] - ahead.other[at]) > kShareOfPeak * peak;
      apart += is_apart ? 1 : 0;
    }
    if (apart > 1) return false;
    if (!is_apart && rates.own.back() == rates.own.front() && least < (1 - kShareOfPeak) * peak)
      return true;
  }
  const double own_move = rates.own.back() - rates.own.front();
  const double other_move = rates.other.back() - rates.other.front();
  const auto is_in_doubt = [](const Probed& each) {
    return each.rate_counter ? !each.rate_counter->empty() : each.sets_rate_per_pass;
  };
  if (own_move == 0 || other_move == 0) return !is_in_doubt(own) && !is_in_doubt(other);
  return rates.own.size() < kFewestNoisySteps || gap(own_move, other_move) <= kPaceLimit;
}

// Copies of the weights must move as often over the same steps.
bool keeps_average(const Probed& own, const Probed& other) {
  constexpr double kMovesLimit = 0.25;
  const Pairs moves(own.copy_moves, other.copy_moves);
  return own.passes == other.passes || moves.empty() ||
         gap(mean(moves.own), mean(moves.other)) <= kMovesLimit;
}

class TrainingComparison {
 public:
  TrainingComparison(std::span<const Result* const> own, const Result& other)
      : own_(*own.front()), reruns_(own.subspan(1)), other_(other) {}

  std::vector<TrainingChange> all(bool compares_curves) && {
    const Training& own = own_.training;
    const Training& other = other_.training;
    if (other.dropped_batches > 0 && own.dropped_batches == 0)
      found_.push_back({TrainingChange::kDroppedBatches, 0, 1.0 * other.dropped_batches});
    const bool is_probed = own.probed && other.probed;
    // At another batch, all else differs too.
    if (is_probed && compare_work(*own.probed, *other.probed)) return std::move(found_);
    if ((is_probed || compares_curves) && own.planned_steps > 0 && other.planned_steps > 0 &&
        gap(own.planned_steps, other.planned_steps) > kLengthLimit &&
        std::abs(own.planned_steps - other.planned_steps) > 1)
      found_.push_back({TrainingChange::kLength, own.planned_steps, other.planned_steps});
    if (is_probed) {
      if (!compare_rates({own.probed->learning_rate, other.probed->learning_rate}) &&
          !keeps_schedule(*own.probed, *other.probed))
        found_.push_back({TrainingChange::kSchedule});
      if (!keeps_average(*own.probed, *other.probed)) found_.push_back({TrainingChange::kEma});
      if (other.probed->workers_share_file && !own.probed->workers_share_file)
        found_.push_back({TrainingChange::kSharedFile});
    } else if (compares_curves) {
      compare_rates({own.logged_learning_rate, other.logged_learning_rate});
    }
    if (compares_curves && is_probed && !own.probed->norm.empty() && !other.probed->norm.empty()) {
      compare_probed_curves(*own.probed, *other.probed);
    } else if (compares_curves) {
      add(compare(TrainingChange::kLoss, &Result::loss, kLossLimits));
      add(compare(
          TrainingChange::kGradient,
          [](const Result& each) -> const Curve& { return each.training.logged_norm; },
          kNormLimits));
    }
    return std::move(found_);
  }

 private:
  using CurveOf = std::function<const Curve&(const Result&)>;

  void add(const std::optional<TrainingChange>& difference) {
    if (difference) found_.push_back(*difference);
  }

  // Returns whether the batch differs.
  bool compare_work(const Probed& own, const Probed& other) {
    const Pairs samples(own.samples, other.samples);
    const Pairs tokens(own.tokens, other.tokens);
    const auto agree = [](const Pairs& pairs) {
      constexpr double kOddSteps = 0.1;  // as at the end of an epoch
      return !pairs.empty() && pairs.typical_gap() <= kCountLimit &&
             gap(mean(pairs.own), mean(pairs.other)) <= kOddSteps;
    };
    const bool has_same_inputs = agree(tokens) || agree({own.elements, other.elements});
    if (!samples.empty() && !agree(samples) && !has_same_inputs) {
      const bool is_usual = samples.typical_gap() > kCountLimit;
      found_.push_back(is_usual ? TrainingChange{TrainingChange::kBatch, median(samples.own),
                                                 median(samples.other)}
                                : samples.as(TrainingChange::kBatch, 0, samples.own.size()));
      return true;
    }
    if (lean(tokens.shares, kTokensLimit) &&
        gap(mean(tokens.own), mean(tokens.other)) > kTokensLimit) {
      found_.push_back(tokens.as(TrainingChange::kTokens, 0, tokens.own.size()));
      return true;
    }
    if (own.has_batch_norm && own.micro_batch != other.micro_batch)
      found_.push_back({TrainingChange::kBatchNorm, own.micro_batch, other.micro_batch});
    if (own.precision != other.precision) found_.push_back({TrainingChange::kPrecision});
    return false;
  }

  // Returns whether they differ.
  bool compare_rates(const Pairs& rates) {
    if (rates.typical_gap() <= kCountLimit) return false;
    found_.push_back(
        rates.as(TrainingChange::kLearningRate, rates.own.size() - 1, rates.own.size()));
    return true;
  }

  void compare_probed_curves(const Probed& own, const Probed& other) {
    const Pairs data(own.data, other.data);
    is_probed_ = true;
    is_exact_ = !own.is_random && !other.is_random && !data.empty() &&
                data.typical_gap(kExactSteps) <= kSameData;
    is_coarse_ = own.precision != "float32" && own.precision != "float64";
    const auto compare_of = [&](TrainingChange::Kind kind, Curve Probed::* curve,
                                const Limits& limits) {
      const auto curve_of = [curve](const Result& each) -> const Curve& {
        static const Curve none;
        return each.training.probed ? (*each.training.probed).*curve : none;
      };
      return compare(kind, curve_of, limits);
    };
    // Some scripts divide the loss by the accumulation steps, and some the gradient.
    if (compare_of(TrainingChange::kLoss, &Probed::mean_loss, kLossLimits))
      add(compare_of(TrainingChange::kLoss, &Probed::loss, kLossLimits));
    const bool both_clip = !own.unclipped_norm.empty() && !other.unclipped_norm.empty();
    add(compare_of(TrainingChange::kGradient, both_clip ? &Probed::unclipped_norm : &Probed::norm,
                   kNormLimits));
  }

  std::optional<TrainingChange> compare(TrainingChange::Kind kind, const CurveOf& curve_of,
                                        const Limits& limits) const {
    const Pairs pairs(curve_of(own_), curve_of(other_));
    if (pairs.empty()) return std::nullopt;
    double of_reruns = 0;
    for (const Result* rerun : reruns_) {
      const Pairs again(curve_of(own_), curve_of(*rerun));
      if (again.empty()) continue;
      const double shift =
          is_exact_ ? again.typical_gap(kExactSteps)
                    : std::abs(mean(std::span(again.shares).first(again.first(kEarlySteps))));
      of_reruns = std::max(of_reruns, kTimesTheReruns * shift);
    }
    if (is_exact_) {
      const double limit = std::max(is_coarse_ ? limits.half_exact : limits.exact, of_reruns);
      if (pairs.typical_gap(kExactSteps) > limit)
        return pairs.as(kind, 0, pairs.first(kExactSteps));
    }
    // Under other dropout or data, the probe's later losses may drift apart for good.
    const std::span shares =
        std::span(pairs.shares)
            .first(pairs.first(is_probed_ && !is_exact_ ? kEarlySteps : SIZE_MAX));
    if (lean(shares.first(pairs.first(kEarlySteps)), std::max(limits.reseeded, of_reruns)))
      return pairs.as(kind, 0, pairs.first(kEarlySteps));
    if (lean(shares.subspan(shares.size() / 2), std::max(kLateLimit, of_reruns)))
      return pairs.as(kind, shares.size() / 2, shares.size());
    return std::nullopt;
  }

  const Result& own_;
  const std::span<const Result* const> reruns_;
  const Result& other_;
  bool is_probed_ = false;
  bool is_exact_ = false;
  bool is_coarse_ = false;
  std::vector<TrainingChange> found_;
};

// The wait that the trials saw was then that of the first epoch alone. A cache that would save far
// more than that wait is already at work in it.
bool loses_cache(const Result& own, const Result& other) {
  constexpr double kLeastWait = 0.04;  // of a step
  constexpr double kLeastSaved = 0.5;  // of the wait
  constexpr double kMostSaved = 3;
  const std::optional<Probed>& usual = own.training.probed;
  const std::optional<Probed>& seen = other.training.probed;
  if (!usual || !seen || !own.step_s || usual->loader_workers > 0 ||
      usual->data_wait_share < kLeastWait)
    return false;
  const double saved = seen->cached_s * usual->samples_per_step / usual->workers /
                       (*own.step_s * usual->data_wait_share);
  return saved >= kLeastSaved && saved <= kMostSaved;
}

}  // namespace

std::vector<TrainingChange> differences_from(std::span<const Result* const> own,
                                             const Result& other, bool compares_curves) {
  std::vector<TrainingChange> found = TrainingComparison(own, other).all(compares_curves);
  for (const auto kind : {TrainingChange::kOrder, TrainingChange::kNumerics}) {
    if (std::ranges::count(other.training.known_changes, kDifferenceNames[kind]) > 0)
      found.push_back({kind});
  }
  if (std::ranges::any_of(own, [&](const Result* each) { return loses_cache(*each, other); }))
    found.push_back({TrainingChange::kCache});
  return found;
}

std::optional<TrainingChange> difference_in_samples(const Result& own, const Result& other) {
  const std::optional<Probed>& usual = own.training.probed;
  const std::optional<Probed>& seen = other.training.probed;
  const auto compare = [](double before, double after, double limit) {
    return before > 0 && after > 0 && gap(before, after) > limit
               ? std::optional(TrainingChange{TrainingChange::kSamples, before, after})
               : std::nullopt;
  };
  if ((usual && usual->has_trainer) || (seen && seen->has_trainer)) return std::nullopt;
  const std::optional<Phases>& before = own.training.phases;
  const std::optional<Phases>& after = other.training.phases;
  if (before && after) {
    constexpr double kFewStepsLimit = 0.2;
    if (!before->end || !after->end) return std::nullopt;
    if (before->hurried_epochs == 0)
      return compare(before->samples, after->samples, kFewStepsLimit);
    // A loader that reads ahead lends a hurried epoch more steps, and so a shortened job fewer
    // epochs.
    return before->is_shortened ? std::nullopt
                                : compare(before->hurried_epochs, after->hurried_epochs, 0);
  }
  if (!usual || !seen) return std::nullopt;
  const auto of_data = compare(usual->data_set_samples, seen->data_set_samples, kLengthLimit);
  return of_data ? of_data : compare(usual->job_steps, seen->job_steps, kLengthLimit);
}

std::vector<TrainingChange> causes_among(std::span<const TrainingChange> differences) {
  const auto has = [&](TrainingChange::Kind kind) {
    return std::ranges::count(differences, kind, &TrainingChange::kind) > 0;
  };
  const bool moves_curves = has(TrainingChange::kBatchNorm) || has(TrainingChange::kPrecision) ||
                            has(TrainingChange::kOrder) || has(TrainingChange::kSharedFile) ||
                            has(TrainingChange::kNumerics);
  std::vector<TrainingChange> causes;
  std::ranges::copy_if(differences, std::back_inserter(causes), [&](const TrainingChange& each) {
    return !(moves_curves && may_be_chance({&each, 1})) &&
           !(each.kind == TrainingChange::kNumerics && has(TrainingChange::kPrecision));
  });
  return causes;
}

bool may_be_chance(std::span<const TrainingChange> differences) {
  return std::ranges::all_of(differences, [](const TrainingChange& each) {
    return each.kind == TrainingChange::kLoss || each.kind == TrainingChange::kGradient;
  });
}

}  // namespace partune::search

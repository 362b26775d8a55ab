#include "search/model/time_fit.h"

#include <algorithm>
#include <cmath>

#include "search/model/unknown_reader.h"

namespace partune::search {
namespace {

// A larger surprise is passed on to the neighbours as if it were this size.
constexpr double kLargestSurprise = 2.5;
constexpr double kNoiseUnderPressure = 0.1;

// A described job may not be the one that runs, so its true step time is only weak evidence.
constexpr double kDurationError = 0.2;
constexpr double kDurationIsUnrelated = 0.01;
constexpr double kUsualShortfall = 1.3;  // a sound job may take this many times the formulas' time

// The median of the prior for pass_samples. Two standard deviations reach from a pass that costs
// nothing of itself to one that costs as much as 27 samples.
constexpr double kPassSamples = 0.5;

// Accidents slow a trial by a cost of about kAccidentSize, whatever the residual's spread.
constexpr double kAccidentWeight = 0.3;
constexpr double kAccidentSize = 0.7;

double accident_density(double excess_cost) {
  if (excess_cost <= 0) return 0;
  return kAccidentWeight * student_density(excess_cost / kAccidentSize) / kAccidentSize;
}

// Accidents make trials slow, not fast. With the best first, an outlier is judged by the sound
// trials and not they by it.
std::vector<TimeEvidence> best_first(std::vector<TimeEvidence> trials) {
  std::ranges::stable_sort(trials, {}, &TimeEvidence::cost);
  return trials;
}

// Whether the trials' step times have shown that the score follows speed.
bool score_follows_speed(std::span<const TimeEvidence> trials) {
  constexpr double kClearGap = 0.02;
  bool agrees = false;
  for (const TimeEvidence& one : trials) {
    for (const TimeEvidence& other : trials) {
      if (!one.step_s || !other.step_s) continue;
      const double slower = std::log(*one.step_s / one.profile->time.samples) -
                            std::log(*other.step_s / other.profile->time.samples);
      if (slower < kClearGap) continue;
      const double worse = one.cost - other.cost;
      if (std::abs(worse - slower) > slower / 2 + kClearGap) return false;
      agrees = agrees || worse > slower / 2;
    }
  }
  return agrees;
}

bool is_vague(const Job& job) {
  return job.size_is_guessed || job.sequence_is_guessed || job.hardware.is_cpu;
}

// If even the best trial is far slower than the formulas say, and the trials are slow by very
// different factors, then something that the formulas lack is at work, such as a congested network.
// Any untried candidate may escape it. Returns the size of that effect, for ResidualProcess.
double roughness_of(const Job& job, const TimeRates& rates, std::span<const TimeEvidence> trials) {
  if (trials.size() < 2 || !trials.front().step_s || is_vague(job)) return 0;
  double sum = 0;
  double squares = 0;
  for (const TimeEvidence& trial : trials) {
    const TimeTerms& terms = trial.profile->time;
    const double miss = trial.cost - std::log(step_time(terms, rates).total_s() / terms.samples);
    sum += miss;
    squares += miss * miss;
  }
  const double count = trials.size();
  const double scatter = std::sqrt(std::max(squares - sum * sum / count, 0.0) / (count - 1));
  const double expected_s = step_time(trials.front().profile->time, rates).total_s();
  return std::clamp(std::log(*trials.front().step_s / (kUsualShortfall * expected_s)), 0.0,
                    scatter);
}

TimeRates read_time_rates(const Job& job, TimeRates rates, UnknownReader& read) {
  rates.matmul_slowdown *= read.factor(is_vague(job) ? 0.8 : 0.25);
  rates.recompute_factor *= read.factor(0.25);
  rates.weights_slowdown *= read.factor(0.8);
  rates.half_speed_width *= read.factor(0.8);
  rates.elementwise_slowdown *= read.factor(0.7);
  rates.launch_s *= read.factor(0.7);
  rates.collective_launch_s *= std::exp(1.2 * read.normal());
  rates.intra_node_slowdown *= read.factor(0.6);
  rates.inter_node_slowdown *= read.factor(0.9);
  rates.intra_node_latency_s *= read.factor(1.0);
  rates.inter_node_latency_s *= read.factor(1.0);
  rates.handoff_s *= read.factor(1.2);
  rates.optimizer_slowdown *= read.factor(0.7);
  rates.weight_sync_factor *= read.factor(0.9);
  rates.exposed_gradients = read.share(rates.exposed_gradients, 1.5);
  rates.exposed_sharding = read.share(rates.exposed_sharding, 1.5);
  rates.exposed_context = read.share(rates.exposed_context, 1.5);
  rates.stage_balance = read.share(rates.stage_balance, 2.5);
  rates.sequence_parallel = read.share(rates.sequence_parallel, 2);
  rates.exposed_chunks = read.share(rates.exposed_chunks, 1.5);
  rates.expert_launch_s *= read.factor(0.7);
  rates.exposed_experts *= read.factor(0.7);
  return rates;
}

}  // namespace

double TimeHypothesis::cost(const Profile& profile, double pressure) const {
  const double sample_s = step_time(profile.time, rates).total_s() / profile.time.samples *
                          (1 + pass_samples / profile.pass_size);
  double result =
      relevance * (std::log(sample_s) + trust * profile.known_error) + pressure * pressure_cost;
  const auto knobs = std::span(profile.features).last(knob_effects.size());
  for (std::size_t i = 0; i < knobs.size(); ++i) result += knobs[i] * knob_effects[i];
  return result;
}

TimeModel::TimeModel(const Job& job, const Features& features, std::vector<TimeEvidence> evidence,
                     const std::optional<TimeRates>& usual_rates)
    : job_(job),
      features_(features),
      usual_rates_(usual_rates.value_or(nominal_time_rates(job))),
      evidence_(best_first(std::move(evidence))),
      metric_is_speed_(score_follows_speed(evidence_)),
      residuals_(features.influences(), roughness_of(job, usual_rates_, evidence_)) {
  for (const TimeEvidence& trial : evidence_) {
    residuals_.add(*trial.profile, std::hypot(trial.noise, kNoiseUnderPressure * trial.pressure));
  }
}

std::size_t TimeModel::interpret(std::span<const double> unknowns,
                                 TimeHypothesis& hypothesis) const {
  UnknownReader read(unknowns);
  hypothesis.rates = read_time_rates(job_, usual_rates_, read);
  hypothesis.pressure_cost = 0.05 * std::exp(1.5 * read.normal());
  hypothesis.error_scale = std::exp(0.5 * read.normal());
  // One metric in 40 follows speed only loosely, or even opposes it.
  hypothesis.relevance = std::clamp(1 - 2 * (read.normal() - 2), -1.0, 1.0);
  if (metric_is_speed_) hypothesis.relevance = 1;
  hypothesis.trust = read.share(0.5, 1.5);
  // The formulas take an undescribed model for one that a single sample keeps busy. Few are.
  if (job_.size_is_guessed) hypothesis.pass_samples = kPassSamples * std::exp(2 * read.normal());
  hypothesis.knob_effects.clear();
  for (const Influence& influence : features_.influences()) {
    if (influence.is_knob) hypothesis.knob_effects.push_back(read.shift(influence.time));
  }
  return read.count();
}

double TimeModel::confront(TimeHypothesis& hypothesis) const {
  hypothesis.surprises.assign(evidence_.size(), 0);
  if (evidence_.empty()) return 0;
  const TimeEvidence& best = evidence_.front();
  hypothesis.offset = best.cost - hypothesis.cost(*best.profile, best.pressure);
  hypothesis.expected_costs.assign(evidence_.size(), best.cost);
  LogProduct likelihood;
  if (best.step_s) {
    // Scores only compare trials. One true duration also tells overheads from real work.
    const double expected_s = step_time(best.profile->time, hypothesis.rates).total_s();
    const double miss = std::log(*best.step_s / expected_s) / kDurationError;
    likelihood.multiply(kDurationIsUnrelated + student_density(miss));
  }
  const double scale = hypothesis.error_scale;
  for (std::size_t i = 1; i < evidence_.size(); ++i) {
    const TimeEvidence& trial = evidence_[i];
    const ResidualProcess::Projection& row = residuals_.projection(i);
    const double expected = hypothesis.offset + hypothesis.cost(*trial.profile, trial.pressure) +
                            row.mean(hypothesis.surprises);
    hypothesis.expected_costs[i] = expected;
    const double surprise = (trial.cost - expected) / (row.spread * scale);
    const double if_sound = student_density(surprise) / scale;
    const double if_accident = row.spread * accident_density(trial.cost - expected);
    likelihood.multiply(if_sound + if_accident);
    // An accident says nothing about the trial's neighbours.
    const double passed_on = surprise * if_sound / (if_sound + if_accident);
    hypothesis.surprises[i] = scale * std::clamp(passed_on, -kLargestSurprise, kLargestSurprise);
  }
  return likelihood.value();
}

std::size_t TimeModel::unknown_count() const {
  TimeHypothesis unused;
  return interpret({}, unused);
}

std::vector<Unknowns> TimeModel::fit(const Prior& prior, std::uint64_t seed) const {
  TimeHypothesis hypothesis;
  const auto likelihood = [&](const Unknowns& unknowns) {
    interpret(unknowns, hypothesis);
    return confront(hypothesis);
  };
  return sample_posterior(prior, likelihood, effort_for(evidence_.size()), seed);
}

std::vector<TimeHypothesis> TimeModel::hypotheses(std::span<const Unknowns> draws) const {
  std::vector<TimeHypothesis> result(draws.size());
  for (std::size_t i = 0; i < draws.size(); ++i) {
    interpret(draws[i], result[i]);
    confront(result[i]);
  }
  return result;
}

}  // namespace partune::search

#include "search/strategy/forecast.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <numeric>

#include "search/model/random_numbers.h"
#include "search/model/statistics.h"
#include "search/strategy/evidence.h"

namespace partune::search {
namespace {

constexpr double kNoCost = std::numeric_limits<double>::infinity();

// A first, rough look at every candidate leaves this many for a close one.
constexpr std::size_t kShortlist = 320;
constexpr std::size_t kRoughWorlds = 8;
constexpr std::size_t kRoughTrials = 12;

// No world's promise counts for more, or far-fetched ones would steer the search.
constexpr double kLargestGain = 0.1;

// How alike the unknowns of two sweeps are.
constexpr double kOnSameDevices = 0.8;
constexpr std::size_t kMostPastScores = 8;
constexpr double kOnOtherDevices = 0.5;

// The memory and time models, fitted to one sweep.
struct Fits {
  Fits(const Job& job, const Features& features, const Profile& typical, const Evidence& evidence,
       const std::optional<Prior>& memory_prior, const std::optional<Prior>& time_prior,
       std::uint64_t seed)
      : memory_model(job, features, typical),
        memory_draws(memory_model.fit(memory_prior.value_or(Prior(memory_model.unknown_count())),
                                      evidence.memory, seed)),
        memory(memory_model.hypotheses(memory_draws)),
        time_model(job, features, evidence.timings_under(memory)),
        time_draws(time_model.fit(time_prior.value_or(Prior(time_model.unknown_count())), ~seed)),
        time(time_model.hypotheses(time_draws)) {}

  MemoryModel memory_model;
  std::vector<Unknowns> memory_draws;
  std::vector<MemoryHypothesis> memory;
  TimeModel time_model;
  std::vector<Unknowns> time_draws;
  std::vector<TimeHypothesis> time;
};

// One hypothesis of each kind, and an imagined result for every running trial.
struct World {
  const MemoryHypothesis* memory;
  TimeHypothesis time;
  double best_cost;
};

// One candidate in one world.
struct Guess {
  double cost;
  double spread;
  double chance_to_fit;
  double first_stage_mib;
  double peak_mib;
};

double median(std::span<const Guess> guesses, double Guess::* field) {
  std::vector<double> values;
  values.reserve(guesses.size());
  for (const Guess& guess : guesses) values.push_back(guess.*field);
  const auto middle = values.begin() + values.size() / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

double expected_improvement(const Guess& guess, double best_cost, double curiosity) {
  const double spread = guess.spread * curiosity;
  const double lead = (best_cost - guess.cost) / spread;
  const double improvement = spread * student_excess(lead);
  return improvement / (1 + improvement / kLargestGain);
}

class Worlds {
 public:
  Worlds(const Problem& problem, const Evidence& evidence, const Fits& fits)
      : problem_(problem),
        evidence_(evidence),
        residuals_(fits.time_model.residuals()),
        memory_is_untested_(evidence.best_cost &&
                            std::ranges::all_of(evidence.memory, [](const MemoryEvidence& trial) {
                              return trial.fitted && !trial.reading_mib;
                            })) {
    const std::size_t count = std::max(fits.memory.size(), fits.time.size());
    for (std::size_t i = 0; i < count; ++i) {
      worlds_.push_back({&fits.memory[i * fits.memory.size() / count],
                         fits.time[i * fits.time.size() / count],
                         evidence.best_cost.value_or(kNoCost)});
    }
    RandomNumbers random(problem.options.seed);
    for (const Profile* profile : evidence.running) imagine_result(*profile, random);
  }

  // Fills in the outlooks, whose candidate and chance_to_work are set. Returns the chance that one
  // of them beats the best.
  double assess(std::span<Outlook> outlooks, std::span<const Profile> profiles,
                bool roughly) const {
    const std::size_t count = roughly ? kRoughWorlds : worlds_.size();
    std::vector<Guess> guesses;
    guesses.reserve(outlooks.size() * count);
    std::vector<double> attainable(count, kNoCost);
    for (const Outlook& outlook : outlooks) {
      const Profile& profile = profiles[outlook.candidate];
      const auto error = residuals_.project(profile, roughly ? kRoughTrials : SIZE_MAX);
      for (std::size_t i = 0; i < count; ++i) {
        const World& world = worlds_[i * worlds_.size() / count];
        const Guess& guess = guesses.emplace_back(guess_in(world, profile, error));
        if (world.best_cost != kNoCost) continue;
        attainable[i] = std::min(attainable[i], guess.cost - std::log(guess.chance_to_fit + 1e-9));
      }
    }
    std::vector<double> best_chances(count);
    for (std::size_t i = 0; i < outlooks.size(); ++i) {
      average(std::span(guesses).subspan(i * count, count), attainable, best_chances, outlooks[i]);
    }
    return std::accumulate(best_chances.begin(), best_chances.end(), 0.0) / count;
  }

 private:
  Guess guess_in(const World& world, const Profile& profile,
                 const ResidualProcess::Projection& error) const {
    const MemoryHypothesis& memory = *world.memory;
    const auto usage = memory.usage(profile);
    const double limit_mib =
        std::min(memory.capacity_mib, problem_.goal.memory_limit_mib.value_or(kNoCost));
    return {.cost = world.time.offset + world.time.cost(profile, memory.pressure(usage.peak_mib)) +
                    error.mean(world.time.surprises),
            .spread = error.spread * world.time.error_scale,
            .chance_to_fit = memory.chance_below(usage.peak_mib, limit_mib),
            .first_stage_mib = usage.first_stage_mib,
            .peak_mib = usage.peak_mib};
  }

  void imagine_result(const Profile& profile, RandomNumbers& random) {
    const auto error = residuals_.project(profile);
    const bool sets_the_unit = error.weights.empty();
    for (World& world : worlds_) {
      const Guess guess = guess_in(world, profile, error);
      const double surprise = sets_the_unit ? 0 : random.normal();
      world.time.surprises.push_back(surprise * world.time.error_scale);
      if (random.uniform() > guess.chance_to_fit) continue;
      world.best_cost = std::min(world.best_cost, guess.cost + surprise * guess.spread);
    }
    residuals_.add(profile, 0);
  }

  // `attainable` is each world's least cost, for the worlds that have no best trial.
  void average(std::span<const Guess> guesses, std::span<const double> attainable,
               std::span<double> best_chances, Outlook& outlook) const {
    const double share = 1.0 / guesses.size();
    const double curiosity = std::min(0.2 + 0.05 * evidence_.profiles.size(), 1.0);
    const double margin = std::log1p(problem_.options.tolerance);
    outlook = {.candidate = outlook.candidate, .chance_to_work = outlook.chance_to_work};
    for (std::size_t i = 0; i < guesses.size(); ++i) {
      const Guess& guess = guesses[i];
      const double best_cost = worlds_[i * worlds_.size() / guesses.size()].best_cost;
      const double weight = share * guess.chance_to_fit * outlook.chance_to_work;
      if (best_cost == kNoCost) {
        outlook.gain += weight * std::exp(10 * std::min(attainable[i] - guess.cost, 0.0));
        outlook.chance_to_win += weight;
      } else {
        outlook.gain += weight * expected_improvement(guess, best_cost, curiosity);
        const double chance =
            weight * student_cdf((best_cost - margin - guess.cost) / guess.spread);
        outlook.chance_to_win += chance;
        best_chances[i] = std::max(best_chances[i], chance / share);
      }
      outlook.chance_to_fit += share * guess.chance_to_fit;
    }
    outlook.peak_memory_mib = median(guesses, &Guess::peak_mib);
    outlook.first_stage_memory_mib = median(guesses, &Guess::first_stage_mib);
    if (!evidence_.timings.empty())
      outlook.score = evidence_.scale.score(median(guesses, &Guess::cost));
    if (memory_is_untested_ && outlook.chance_to_fit > 0) {
      // Nothing measured backs the formulas yet, so they may not keep a fast candidate from a try.
      const double benefit_of_doubt = std::pow(outlook.chance_to_fit, -0.7);
      outlook.gain *= benefit_of_doubt;
      outlook.chance_to_win *= benefit_of_doubt;
    }
  }

  const Problem& problem_;
  const Evidence& evidence_;
  ResidualProcess residuals_;
  bool memory_is_untested_;
  std::vector<World> worlds_;
};

std::vector<const Config*> list_candidates(const Problem& problem) {
  std::vector<const Config*> configs;
  for (const Config& config : problem.candidates) configs.push_back(&config);
  for (const Config& config : problem.reprieved) configs.push_back(&config);
  return configs;
}

std::vector<const Config*> with_past_trials(std::vector<const Config*> configs,
                                            const Problem& problem) {
  for (const PastSweep& past : problem.warm_starts) {
    for (const Observation& trial : past.history) configs.push_back(&trial.config);
  }
  return configs;
}

Config of_median_size(const Job& job, std::span<const Config* const> configs) {
  if (configs.empty()) return {};
  const MemoryRates rates = nominal_memory_rates(job);
  std::vector<std::pair<double, std::size_t>> sizes;
  for (std::size_t i = 0; i < configs.size(); ++i) {
    const MemoryTerms terms = memory_terms(job, Layout(job, *configs[i]));
    sizes.emplace_back(peak_memory(terms, rates).total_mib(), i);
  }
  const auto middle = sizes.begin() + sizes.size() / 2;
  std::ranges::nth_element(sizes, middle);
  return *configs[middle->second];
}

std::vector<std::int64_t> list_disappointments(const Fits& fits) {
  constexpr double kFarSlower = 0.2;
  constexpr double kRivalsTheBest = 0.04;
  const auto trials = fits.time_model.evidence();
  std::vector<std::int64_t> ids;
  for (std::size_t i = 1; i < trials.size(); ++i) {
    double expected = 0;
    for (const TimeHypothesis& hypothesis : fits.time) {
      expected += hypothesis.expected_costs[i] / fits.time.size();
    }
    if (expected < trials[0].cost + kRivalsTheBest && trials[i].cost > expected + kFarSlower) {
      ids.push_back(trials[i].trial_id);
    }
  }
  return ids;
}

void sort_by_gain(std::span<Outlook> outlooks) {
  std::ranges::stable_sort(outlooks, std::greater(), [](const Outlook& outlook) {
    return std::pair(outlook.gain, outlook.chance_to_win);
  });
}

}  // namespace

Forecaster::Forecaster(const Problem& problem)
    : problem_(problem),
      candidates_(list_candidates(problem)),
      job_(problem.model, problem.hardware),
      features_(job_, with_past_trials(candidates_, problem)),
      typical_(of_median_size(job_, candidates_)) {
  for (const PastSweep& past : problem.warm_starts) learn_from(past);
  profiles_.reserve(candidates_.size());
  for (const Config* config : candidates_) {
    profiles_.push_back(profile_of(job_, *config));
    traits_.push_back(traits_of(*config));
  }
}

Profile Forecaster::profile_of(const Job& job, const Config& config) const {
  Profile profile(job, features_, config);
  for (const auto& error_of : past_errors_) profile.known_error += error_of(profile);
  return profile;
}

void Forecaster::learn_from(const PastSweep& past) {
  const Job job(past.model, past.hardware);
  const auto evidence =
      std::make_shared<Evidence>(past.history, Goal{past.direction},
                                 [&](const Config& config) { return profile_of(job, config); });
  if (evidence->memory.empty()) return;
  // How the slowest layouts fared says little about the fastest of another job.
  std::ranges::stable_sort(evidence->timings, {}, &TimeEvidence::cost);
  evidence->timings.resize(std::min(evidence->timings.size(), kMostPastScores));
  const Profile typical = profile_of(job, typical_);
  const Fits fits(job, features_, typical, *evidence, memory_prior_, time_prior_,
                  problem_.options.seed);
  const double likeness =
      past.hardware.gpu_model == job_.hardware.gpu_model ? kOnSameDevices : kOnOtherDevices;
  memory_prior_.emplace(fits.memory_draws, likeness);
  time_prior_.emplace(fits.time_draws, likeness);

  std::vector<double> surprises(evidence->timings.size());
  for (const TimeHypothesis& hypothesis : fits.time) {
    for (std::size_t i = 0; i < surprises.size(); ++i) {
      surprises[i] += 1 * likeness * hypothesis.surprises[i] / fits.time.size();
    }
  }
  // The process points into the evidence, which must therefore live as long.
  past_errors_.emplace_back(
      [evidence, residuals = fits.time_model.residuals(), surprises](const Profile& profile) {
        return residuals.project(profile).mean(surprises);
      });
}

Forecast Forecaster::forecast(const History& history, std::span<const std::size_t> wanted) const {
  const Evidence evidence(history, problem_.goal,
                          [&](const Config& config) { return profile_of(job_, config); });
  const Profile typical = profile_of(job_, typical_);
  const Fits fits(job_, features_, typical, evidence, memory_prior_, time_prior_,
                  problem_.options.seed);
  const Worlds worlds(problem_, evidence, fits);
  const FailureModel failures(evidence.successes, evidence.failures);

  std::vector<Outlook> outlooks;
  outlooks.reserve(wanted.size());
  for (const std::size_t i : wanted) {
    // No framework can give a pipeline stage less than a layer, if the layers are as stated.
    const TimeTerms& time = profiles_[i].time;
    const double possible =
        time.pipeline * time.chunks > time.layers && !job_.size_is_guessed ? 0.3 : 1;
    outlooks.push_back(
        {.candidate = i, .chance_to_work = possible * failures.chance_of_working(traits_[i])});
  }
  if (outlooks.size() > kShortlist) {
    worlds.assess(outlooks, profiles_, true);
    sort_by_gain(outlooks);
  }
  const auto shortlist = std::span(outlooks).first(std::min(outlooks.size(), kShortlist));
  const double chance_of_better = worlds.assess(shortlist, profiles_, false);
  sort_by_gain(shortlist);
  for (Outlook& outlook : std::span(outlooks).subspan(shortlist.size())) {
    outlook.gain = std::min(outlook.gain, shortlist.back().gain);
    outlook.chance_to_win = std::min(outlook.chance_to_win, shortlist.back().chance_to_win);
  }
  return {std::move(outlooks), chance_of_better, list_disappointments(fits)};
}

}  // namespace partune::search

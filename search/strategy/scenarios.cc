#include "search/strategy/scenarios.h"

#include <algorithm>
#include <cmath>

#include "search/model/statistics.h"

namespace partune::search {

struct Scenarios::Guess {
  double cost;
  double spread;
  double chance_to_fit;
  float first_stage_mib;  // narrow, since there may be millions of guesses
  float peak_mib;

  // With the spread scaled by `curiosity`.
  double expected_improvement(double best_cost, double curiosity) const {
    return spread * curiosity * student_excess((best_cost - cost) / (spread * curiosity));
  }
};

struct Scenarios::Tally {
  const Scenario* scenario;
  double least_cost = HUGE_VAL;  // of a candidate that fits
  double best_chance = 0;
};

namespace {

constexpr std::size_t kRoughScenarios = 8;
constexpr std::size_t kRoughTrials = 12;

// Early trials go where the models point; later ones more and more where they are unsure.
constexpr double kFirstCuriosity = 0.4;
constexpr double kCuriosityPerTrial = 0.03;

// No scenario's promise counts for more, or the far-fetched ones would steer the search.
constexpr double kLargestGain = 0.1;

// While there is no best to beat, a candidate is worth less by a factor of e for each such step in
// cost from the best that is possible.
constexpr double kNearness = 0.1;

template <typename Item, typename Number>
double median(std::span<const Item> items, Number Item::* field, std::vector<double>& scratch) {
  scratch.clear();
  for (const Item& item : items) scratch.push_back(item.*field);
  const auto middle = scratch.begin() + std::ssize(scratch) / 2;
  std::ranges::nth_element(scratch, middle);
  return *middle;
}

bool tells_nothing(const MemoryEvidence& trial) { return trial.fitted && !trial.reading_mib; }

// Until memory has been read or has run out, the formulas alone may not keep a fast candidate from
// a try. Nothing suggests that a real training on CPUs is sized to the host's memory at all.
double faith_in_fitting(const Hardware& hardware, const ModelEvidence& evidence) {
  constexpr double kWithoutEvidence = 0.3;
  if (!evidence.best_cost || !std::ranges::all_of(evidence.memory, tells_nothing)) return 1;
  return hardware.is_cpu && hardware.memory_mib <= 0 && evidence.is_probed ? 0 : kWithoutEvidence;
}

}  // namespace

Scenarios::Scenarios(const Problem& problem, const ModelEvidence& evidence, const Fits& fits)
    : problem_(problem),
      evidence_(evidence),
      residuals_(fits.time_model.residuals()),
      faith_in_fitting_(faith_in_fitting(problem.hardware, evidence)) {
  const std::size_t count = std::max(fits.memory.size(), fits.time.size());
  for (std::size_t i = 0; i < count; ++i) {
    scenarios_.push_back({&fits.memory[i * fits.memory.size() / count],
                          fits.time[i * fits.time.size() / count], evidence.best_cost});
  }
  RandomNumbers random(problem.options.seed);
  for (const Profile* profile : evidence.running) imagine_result(*profile, random);
}

Scenarios::Guess Scenarios::guess_in(const Scenario& scenario, const Profile& profile,
                                     const ResidualProcess::Projection& error) const {
  const MemoryHypothesis& memory = *scenario.memory;
  const auto usage = memory.usage(profile);
  const double limit_mib =
      std::min(memory.capacity_mib, problem_.goal.memory_limit_mib.value_or(HUGE_VAL));
  const bool may_be_full = faith_in_fitting_ > 0;
  return {.cost = scenario.time.offset +
                  scenario.time.cost(profile, may_be_full ? memory.pressure(usage.peak_mib) : 0) +
                  error.mean(scenario.time.surprises),
          .spread = error.spread * scenario.time.error_scale,
          .chance_to_fit = may_be_full ? memory.chance_below(usage.peak_mib, limit_mib) : 1,
          .first_stage_mib = static_cast<float>(usage.first_stage_mib),
          .peak_mib = static_cast<float>(usage.peak_mib)};
}

void Scenarios::imagine_result(const Profile& profile, RandomNumbers& random) {
  const auto error = residuals_.project(profile);
  const bool sets_the_unit = error.weights.empty();
  for (Scenario& scenario : scenarios_) {
    const Guess guess = guess_in(scenario, profile, error);
    const double surprise = sets_the_unit ? 0 : random.normal();
    scenario.time.surprises.push_back(surprise * scenario.time.error_scale);
    if (random.uniform() > guess.chance_to_fit) continue;
    const double cost = guess.cost + surprise * guess.spread;
    scenario.best_cost = std::min(scenario.best_cost.value_or(cost), cost);
  }
  residuals_.add(profile, 0);
}

double Scenarios::assess(std::span<Outlook> outlooks, std::span<const Profile> profiles,
                         Precision precision) const {
  const bool rough = precision == Precision::kRough;
  const std::size_t count = rough ? kRoughScenarios : scenarios_.size();
  std::vector<Tally> tallies(count);
  for (std::size_t i = 0; i < count; ++i)
    tallies[i].scenario = &scenarios_[i * scenarios_.size() / count];

  std::vector<Guess> guesses;
  guesses.reserve(outlooks.size() * count);
  for (const Outlook& outlook : outlooks) {
    const Profile& profile = profiles[outlook.candidate];
    const auto error = residuals_.project(profile, rough ? kRoughTrials : SIZE_MAX);
    for (Tally& tally : tallies) {
      const Guess& guess = guesses.emplace_back(guess_in(*tally.scenario, profile, error));
      if (tally.scenario->best_cost || guess.chance_to_fit <= 0) continue;
      tally.least_cost = std::min(tally.least_cost, guess.cost - std::log(guess.chance_to_fit));
    }
  }
  std::vector<double> scratch;
  for (std::size_t i = 0; i < outlooks.size(); ++i) {
    const auto own = std::span<const Guess>(guesses).subspan(i * count, count);
    Outlook& outlook = outlooks[i];
    average(own, tallies, outlook);
    outlook.peak_memory_mib = median(own, &Guess::peak_mib, scratch);
    outlook.first_stage_memory_mib = median(own, &Guess::first_stage_mib, scratch);
    if (evidence_.timings.empty()) continue;
    outlook.score = evidence_.scale.score(median(own, &Guess::cost, scratch));
  }
  double chance_of_better = 0;
  for (const Tally& tally : tallies) chance_of_better += tally.best_chance / count;
  return chance_of_better;
}

void Scenarios::average(std::span<const Guess> guesses, std::span<Tally> tallies,
                        Outlook& outlook) const {
  const double curiosity =
      std::min(kFirstCuriosity + kCuriosityPerTrial * evidence_.profiles.size(), 1.0);
  const double margin = std::log1p(problem_.options.tolerance);
  outlook = {outlook.candidate, outlook.chance_to_work};
  for (std::size_t i = 0; i < guesses.size(); ++i) {
    const Guess& guess = guesses[i];
    Tally& tally = tallies[i];
    const double runs = guess.chance_to_fit * outlook.chance_to_work;
    outlook.chance_to_fit += guess.chance_to_fit;
    if (!tally.scenario->best_cost) {
      outlook.priority += runs * std::exp(std::min(tally.least_cost - guess.cost, 0.0) / kNearness);
      outlook.chance_to_win += runs;
      continue;
    }
    const double best_cost = *tally.scenario->best_cost;
    const double gain = guess.expected_improvement(best_cost, curiosity);
    const double improvement = guess.expected_improvement(best_cost, 1);
    const double wins = runs * student_cdf((best_cost - margin - guess.cost) / guess.spread);
    outlook.priority += runs * gain / (1 + gain / kLargestGain);
    outlook.expected_saving += runs * improvement / (1 + improvement);
    outlook.chance_to_win += wins;
    tally.best_chance = std::max(tally.best_chance, wins);
  }
  outlook.chance_to_fit /= guesses.size();
  double scale = 1.0 / guesses.size();
  if (outlook.chance_to_fit > 0) scale *= std::pow(outlook.chance_to_fit, faith_in_fitting_ - 1);
  // A failure ends in its first step. A slow trial costs no more, since it is stopped early.
  if (evidence_.best_cost) {
    outlook.trial_cost =
        std::lerp(evidence_.startup_share, 1.0, outlook.chance_to_fit * outlook.chance_to_work);
  }
  outlook.priority *= scale / outlook.trial_cost;
  outlook.expected_saving *= scale;
  outlook.chance_to_win *= scale;
}

}  // namespace partune::search

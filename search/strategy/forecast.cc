#include "search/strategy/forecast.h"

#include <algorithm>
#include <memory>

#include "search/model/limit_fit.h"

namespace partune::search {
namespace {

// A first, rough look at every candidate leaves this many for a close one.
constexpr std::size_t kShortlist = 320;

// How alike the unknowns of two sweeps are, as correlations.
constexpr double kOnSameDevices = 0.8;
constexpr double kOnOtherDevices = 0.5;
constexpr double kTimeCarriesOver = 0.75;  // times that: speed depends more on scale than memory
constexpr std::size_t kMostPastScores = 8;

// A pipeline with more chunks than layers works only if the layers were stated wrongly, or if the
// framework counts the embedding and the head among them.
constexpr double kChanceWithoutLayers = 0.3;

std::vector<const Config*> list_candidates(const Problem& problem) {
  std::vector<const Config*> configs;
  configs.reserve(problem.candidates.size() + problem.long_shots.size());
  for (const Config& config : problem.candidates) configs.push_back(&config);
  for (const Config& config : problem.long_shots) configs.push_back(&config);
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

// One for each requirement. The profiles are those of the history's trials.
std::vector<LimitFit> fit_limits(const Goal& goal, const History& history,
                                 const std::deque<Profile>& profiles) {
  std::vector<LimitFit> fits;
  for (const Requirement& requirement : goal.requirements) {
    std::vector<LimitFit::Point> points;
    for (std::size_t i = 0; i < history.size(); ++i) {
      const auto value =
          history[i].result ? requirement.worst_in(*history[i].result) : std::nullopt;
      if (value) points.push_back({profiles[i].features, requirement.excess(*value)});
    }
    fits.emplace_back(std::move(points));
  }
  return fits;
}

void sort_by_priority(std::span<Outlook> outlooks) {
  std::ranges::stable_sort(outlooks, std::greater(), [](const Outlook& outlook) {
    return std::pair(outlook.priority, outlook.chance_to_win);
  });
}

}  // namespace

Forecaster::Forecaster(const Problem& problem, Priors priors)
    : problem_(problem),
      candidates_(list_candidates(problem)),
      job_(problem.model, problem.hardware),
      features_(job_, with_past_trials(candidates_, problem)),
      typical_(of_median_size(job_, candidates_)),
      priors_(std::move(priors)) {
  for (const PastSweep& past : problem.warm_starts) learn_from(past);
  make_profiles();
  traits_.reserve(candidates_.size());
  for (const Config* config : candidates_) traits_.emplace_back(traits_of(*config)).shrink_to_fit();
}

void Forecaster::make_profiles() {
  profiles_.clear();
  profiles_.reserve(candidates_.size());
  for (const Config* config : candidates_) profiles_.push_back(profile_of(job_, *config));
}

void Forecaster::heed_padding(const Curve& widths) {
  std::map<double, double> lengths;
  for (const auto& [size, length] : widths) lengths.emplace(size, length);
  if (lengths == job_.padded_lengths) return;
  job_.padded_lengths = std::move(lengths);
  make_profiles();
}

Profile Forecaster::profile_of(const Job& job, const Config& config) const {
  Profile profile(job, features_, config);
  for (const auto& error_of : past_errors_) profile.known_error += error_of(profile);
  return profile;
}

void Forecaster::learn_from(const PastSweep& past) {
  const Job job(past.model, past.hardware);
  const auto evidence = std::make_shared<ModelEvidence>(
      past.history, Goal{past.direction},
      [&](const Config& config) { return profile_of(job, config); });
  if (evidence->memory.empty()) return;
  // How the slowest layouts fared says little about the fastest of another job.
  std::ranges::stable_sort(evidence->timings, {}, &TimeEvidence::cost);
  evidence->timings.resize(std::min(evidence->timings.size(), kMostPastScores));
  const Profile typical = profile_of(job, typical_);
  const Fits fits(job, features_, typical, *evidence, priors_, problem_.options.seed);
  const double likeness =
      past.hardware.gpu_model == job_.hardware.gpu_model ? kOnSameDevices : kOnOtherDevices;
  priors_.memory = Prior(fits.memory_draws, likeness);
  priors_.time = Prior(fits.time_draws, kTimeCarriesOver * likeness);
  // The process points into the evidence, which must therefore live as long.
  past_errors_.emplace_back([evidence, likeness, residuals = fits.time_model.residuals(),
                             surprises = fits.mean_surprises()](const Profile& profile) {
    return likeness * residuals.project(profile).mean(surprises);
  });
}

Forecast Forecaster::forecast(const History& history, std::span<const std::size_t> wanted) const {
  const ModelEvidence evidence(history, problem_.goal,
                               [&](const Config& config) { return profile_of(job_, config); });
  const Profile typical = profile_of(job_, typical_);
  const Fits fits(job_, features_, typical, evidence, priors_, problem_.options.seed);
  const Scenarios scenarios(problem_, evidence, fits);
  const FailureModel failures(evidence.successes, evidence.failures);

  const std::vector<LimitFit> limits = fit_limits(problem_.goal, history, evidence.profiles);
  std::vector<Outlook> outlooks;
  outlooks.reserve(wanted.size());
  for (const std::size_t i : wanted) {
    const TimeTerms& time = profiles_[i].time;
    const bool lacks_layers = time.pipeline * time.chunks > time.layers && !job_.size_is_guessed;
    outlooks.push_back(
        {i, failures.chance_of_working(traits_[i]) * (lacks_layers ? kChanceWithoutLayers : 1)});
    for (const LimitFit& limit : limits)
      outlooks.back().chance_to_work *= limit.chance_of_keeping(profiles_[i].features);
  }
  if (outlooks.size() > kShortlist) {
    scenarios.assess(outlooks, profiles_, Scenarios::Precision::kRough);
    sort_by_priority(outlooks);
  }
  const auto shortlist = std::span(outlooks).first(std::min(outlooks.size(), kShortlist));
  const double chance_of_better =
      scenarios.assess(shortlist, profiles_, Scenarios::Precision::kFull);
  sort_by_priority(shortlist);
  // The rough look ignores most trials, so it flatters; those that it put last stay last.
  double best_chance = 0;
  double best_chance_per_cost = 0;
  for (const Outlook& outlook : shortlist) {
    best_chance = std::max(best_chance, outlook.chance_to_win);
    best_chance_per_cost = std::max(best_chance_per_cost, outlook.chance_per_cost());
  }
  for (Outlook& outlook : std::span(outlooks).subspan(shortlist.size())) {
    outlook.chance_to_win =
        std::min({outlook.chance_to_win, best_chance, best_chance_per_cost * outlook.trial_cost});
    outlook.expected_saving = std::min(outlook.expected_saving, shortlist.front().expected_saving);
  }
  return {std::move(outlooks), chance_of_better, fits.disappointments()};
}

}  // namespace partune::search

#include "search/strategy/guided.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "search/model/statistics.h"
#include "search/strategy/forecast.h"
#include "search/strategy/pay_off.h"
#include "search/strategy/plain_probe.h"
#include "search/strategy/run_off.h"

namespace partune::search {
namespace {

// A candidate with a lesser chance of beating the best is not worth a whole trial. The bar starts
// low, since early forecasts lean on the prior. In a very long search it rises again. These were
// adjusted on the replays of the sweeps ultrascale and vtrainsingle.
constexpr double kUsualBar = 0.04;
constexpr double kEarlyBarPerTrial = 0.006;
constexpr double kLateBarPerTrial = 0.002;
constexpr double kBarForAnyOfThem = 3;  // times that, for the chance that some candidate wins
// With fewer scores than this, a confident forecast would rest on the prior alone.
constexpr std::size_t kLeastScores = 3;
// While nothing has worked, the search goes on for longer, and for a smaller chance.
constexpr std::size_t kLeastTrialsToGiveUp = 12;
constexpr double kWorthALastTry = 0.02;
// While the losses are split between levels, further candidates may make a clear majority.
constexpr std::ptrdiff_t kClearMajority = 3;  // its lead, in candidates
constexpr std::size_t kMostScoresToSettleLoss = 7;
constexpr const char* kUnlikelyToWin = "unlikely_to_win";

std::string percent(double fraction) {
  if (fraction < 0.005) return "under 1%";
  return fmt::format("{:.0f}%", 100 * fraction);
}

bool is_running(const Observation& trial) { return !trial.result; }
bool is_run_off(const Observation& trial) { return trial.purpose == Purpose::kRunOff; }

// Only real news from a run-off reopens the search.
double bar_after(const History& history) {
  const auto repeats = std::ranges::count_if(history, is_run_off);
  const double trials = std::max<double>(std::ssize(history) - repeats, 1);
  return std::clamp(kUsualBar, kLateBarPerTrial * trials, kEarlyBarPerTrial * trials) *
         (repeats > 0 ? 2 : 1);
}

bool is_loss_in_doubt(const Ranking& ranking) {
  const std::vector<Standing>& standings = ranking.standings;
  if (standings.size() >= kMostScoresToSettleLoss) return false;
  if (standings.front().loss_fault == LossFault::kDisputed) return true;
  // The user's own settings outweigh any majority.
  if (ranking.baseline_place) return false;
  const auto outvoted = std::ranges::count(standings, LossFault::kOffLevel, &Standing::loss_fault);
  return outvoted > 0 && std::ssize(standings) - 2 * outvoted < kClearMajority;
}

// The models allow each value of a custom dimension an effect of its own, however many have had
// none.
bool custom_values_are_idle(const Ranking& ranking, const Problem& problem,
                            const Config& likeliest) {
  constexpr std::size_t kIdleValuesToGiveUp = 10;
  const auto layout_of = [](Config config) {
    for (const Setting& extra : std::vector(config.extras())) config.erase(extra.name);
    return config.identity();
  };
  const Standing& best = ranking.standings.front();
  std::vector<double> leads;
  for (const Standing& each : ranking.standings) {
    if (layout_of(each.config) == layout_of(likeliest))
      leads.push_back(margin_between(best, each, problem.goal.direction).lead);
  }
  return leads.size() >= kIdleValuesToGiveUp && median(leads) <= problem.options.tolerance;
}

class Guided : public Strategy {
 public:
  Guided(const Problem& problem, Priors priors)
      : problem_(problem), forecaster_(problem, std::move(priors)) {
    const auto candidates = forecaster_.candidates();
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      index_.try_emplace(candidates[i]->identity(), i);
    }
  }

  Decision next(const History& history, const Budget& budget) override {
    const auto is_running_off = [](const Observation& t) { return is_running(t) && is_run_off(t); };
    if (std::ranges::any_of(history, is_running_off)) return wait("the run-off runs alone");
    if (const Observation* own = find_baseline(history);
        own != nullptr && own->result && own->result->training.probed)
      forecaster_.heed_padding(own->result->training.probed->widths);
    const std::vector<std::size_t> untried = list_untried(history);
    if (auto decision = follow_schedule_prior(history, untried)) return *decision;

    const Ranking ranking = rank_candidates(history, problem_.goal);
    const Forecast forecast = forecaster_.forecast(history, untried);
    const std::vector<Outlook>& outlooks = forecast.outlooks;
    const std::vector<Decision> round =
        affordable_repeats(history, ranking, forecast.disappointments, problem_, budget);
    auto ending = reason_to_stop(history, ranking, forecast, budget);
    if (!ending && is_reserved(round, history, budget)) {
      ending = {"budget", "the rest of the budget is kept for the run-off"};
    }
    if (!ending) return propose(history, outlooks, round.size());

    if (std::ranges::any_of(history, is_running))
      return wait("running trials may change the outlook");
    if (ending->rule == kUnlikelyToWin && !is_reserved(round, history, budget)) {
      if (auto decision = probe(history, ranking, outlooks, round.size())) return *decision;
    }
    return round.empty() ? stop(*ending, outlooks, bar_after(history)) : round.front();
  }

 private:
  struct Ending {
    std::string rule;  // for the candidates that still had a chance
    std::string reason;
  };

  static Decision wait(std::string reason) {
    return {.action = Decision::Action::kWait, .reason = std::move(reason)};
  }

  const Config& config_of(const Outlook& outlook) const {
    return *forecaster_.candidates()[outlook.candidate];
  }

  std::vector<std::size_t> list_untried(const History& history) const {
    std::vector<bool> is_open(forecaster_.candidates().size());
    for (const auto& [identity, i] : index_) is_open[i] = true;
    for (const Observation& trial : history) {
      const auto found = index_.find(trial.config.identity());
      if (found != index_.end()) is_open[found->second] = false;
    }
    std::vector<std::size_t> untried;
    for (std::size_t i = 0; i < is_open.size(); ++i) {
      if (is_open[i]) untried.push_back(i);
    }
    return untried;
  }

  // The most promising match of the first pattern that no trial has matched.
  std::optional<Decision> follow_schedule_prior(const History& history,
                                                std::span<const std::size_t> untried) const {
    for (const Pattern& pattern : problem_.options.schedule_prior) {
      const auto matches = [&](const Observation& trial) { return pattern.matches(trial.config); };
      if (std::ranges::any_of(history, matches)) continue;
      std::vector<std::size_t> wanted;
      for (const std::size_t i : untried) {
        if (pattern.matches(*forecaster_.candidates()[i])) wanted.push_back(i);
      }
      if (wanted.empty()) continue;
      Decision decision = propose(history, forecaster_.forecast(history, wanted).outlooks, 0);
      decision.reason = fmt::format("schedule_prior asks for {}", pattern.text());
      return decision;
    }
    return std::nullopt;
  }

  std::optional<Ending> reason_to_stop(const History& history, const Ranking& ranking,
                                       const Forecast& forecast, const Budget& budget) const {
    const std::vector<Outlook>& outlooks = forecast.outlooks;
    if (outlooks.empty()) return Ending{.reason = "every candidate has been tried"};
    if (!problem_.options.stop_rule) return std::nullopt;
    const double chance = std::ranges::max(outlooks, {}, &Outlook::chance_to_win).chance_to_win;
    if (ranking.standings.empty() || !ranking.standings.front().is_safe()) {
      if (history.size() < kLeastTrialsToGiveUp || chance >= kWorthALastTry) return std::nullopt;
      return Ending{"unlikely_to_run", "no untried candidate is likely to fit in memory and run"};
    }
    if (is_loss_in_doubt(ranking) && history.size() < kLeastTrialsToGiveUp) return std::nullopt;
    const double saving = std::ranges::max(outlooks, {}, &Outlook::expected_saving).expected_saving;
    if (auto why = reason_not_to_pay(problem_, history, budget, ranking.standings.front(), saving))
      return Ending{"not_worth_a_trial", std::move(*why)};
    if (custom_values_are_idle(ranking, problem_, config_of(outlooks.front())))
      return Ending{"nothing_helps", "none of the values tried so far has made the job faster"};
    const double bar = bar_after(history);
    const bool informed =
        ranking.standings.size() >= kLeastScores || history.size() >= 2 * kLeastScores;
    const auto is_worthy = [&](const Outlook& each) { return each.chance_per_cost() >= bar; };
    if (!informed || std::ranges::any_of(outlooks, is_worthy) ||
        forecast.chance_of_better >= kBarForAnyOfThem * bar) {
      return std::nullopt;
    }
    return Ending{kUnlikelyToWin,
                  fmt::format("no untried candidate is likely to beat the best by more than {:g}% "
                              "(the highest chance is {})",
                              100 * problem_.options.tolerance, percent(chance))};
  }

  Decision propose(const History& history, std::span<const Outlook> outlooks,
                   std::size_t run_off_trials) const {
    const double bar = bar_after(history);
    const auto is_worthy = [&](const Outlook& each) { return each.chance_per_cost() >= bar; };
    const auto promising = std::ranges::count_if(outlooks, is_worthy);
    const Outlook& best = promising > 0 ? *std::ranges::find_if(outlooks, is_worthy) : outlooks[0];
    // Each trial settles the fate of a good share of those still in the running.
    const double search_trials =
        problem_.options.stop_rule ? 1 + std::log2(1 + promising) : outlooks.size();
    Decision decision{.action = Decision::Action::kRun,
                      .config = config_of(best),
                      .prediction = {best.score, best.peak_memory_mib, best.chance_to_fit},
                      .reason = fmt::format("the most promising; its chance of fitting is {}",
                                            percent(best.chance_to_fit)),
                      .expected_saving = best.expected_saving,
                      .trials_left = std::lround(std::min<double>(search_trials, outlooks.size()) +
                                                 run_off_trials)};
    if (!decision.config.has_layout()) {  // the memory model knows only transformers
      decision.prediction = {best.score};
      decision.reason = "the most promising";
    }
    return decision;
  }

  std::optional<Decision> probe(const History& history, const Ranking& ranking,
                                std::span<const Outlook> outlooks,
                                std::size_t run_off_trials) const {
    const std::optional<Outlook> neighbour = plain_probe(
        problem_, history, ranking.standings.front(), forecaster_.candidates(), outlooks);
    if (!neighbour) return std::nullopt;
    Decision decision = propose(history, {&*neighbour, 1}, run_off_trials);
    decision.reason = "a plainer layout than the best, which may fit after all";
    return decision;
  }

  RuledOut explain(const Outlook& outlook, const Ending& ending, double bar) const {
    const Config& config = config_of(outlook);
    if (outlook.chance_per_cost() >= bar) return {config, ending.rule, ending.reason};
    if (outlook.chance_to_fit < 0.5) {
      if (!config.has_layout())
        return {config, "unlikely_to_fit", "it is like others that ran out of memory"};
      return {config, "unlikely_to_fit",
              fmt::format("predicted to need {:.0f} MiB; its chance of fitting is {}",
                          outlook.peak_memory_mib, percent(outlook.chance_to_fit))};
    }
    if (outlook.chance_to_work < 0.5 || !outlook.score) {
      return {config, "unlikely_to_run",
              fmt::format("its settings are likely to fail{}; its chance of running is {}",
                          problem_.goal.requirements.empty() ? "" : " or to break a requirement",
                          percent(outlook.chance_to_work))};
    }
    return {config, kUnlikelyToWin,
            fmt::format("predicted to score {:.6g}; its chance of beating the best by more than "
                        "{:g}% is {}",
                        *outlook.score, 100 * problem_.options.tolerance,
                        percent(outlook.chance_to_win))};
  }

  Decision stop(const Ending& ending, std::span<const Outlook> outlooks, double bar) const {
    Decision decision{.reason = ending.reason};
    for (const Outlook& outlook : outlooks) {
      // The long shots already have a static rule to their name.
      if (outlook.candidate >= problem_.candidates.size()) continue;
      decision.ruled_out.push_back(explain(outlook, ending, bar));
    }
    return decision;
  }

  const Problem& problem_;
  Forecaster forecaster_;
  std::unordered_map<std::string, std::size_t> index_;  // by identity
};

}  // namespace

std::unique_ptr<Strategy> make_guided(const Problem& problem) {
  return make_guided_with(problem, {});
}

std::unique_ptr<Strategy> make_guided_with(const Problem& problem, Priors priors) {
  return std::make_unique<Guided>(problem, std::move(priors));
}

}  // namespace partune::search

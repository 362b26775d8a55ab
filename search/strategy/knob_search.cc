#include "search/strategy/knob_search.h"

#include <algorithm>
#include <cmath>

#include "search/strategy/knob_choice.h"
#include "search/strategy/pay_off.h"
#include "search/strategy/run_off.h"

namespace partune::search {
namespace {

constexpr double kDoubtOfKnobs = 0.1;  // of their effect on a score
constexpr std::size_t kMostTrialsBeforeCandidates = 4;

// Even where a tie would leave the user's own settings in the lead.
const Standing* fastest_safe(const Ranking& ranking, Direction direction) {
  const Standing* fastest = nullptr;
  for (const Standing& each : ranking.standings) {
    if (each.is_safe() && (fastest == nullptr || is_better(direction, each.comparable_score(),
                                                           fastest->comparable_score())))
      fastest = &each;
  }
  return fastest;
}

bool waits_for_data(const Observation& trial) {
  const std::optional<Probed>& probed = trial.result->training.probed;
  return probed && probed->data_wait_share > kLongWait;
}

class KnobSearch : public Strategy {
 public:
  KnobSearch(std::unique_ptr<Strategy> plain, const Problem& problem)
      : plain_(std::move(plain)), problem_(problem), knobs_(problem.knobs) {}

  Decision next(const History& history, const Budget& budget) override {
    if (knobs_.empty() || history.empty()) return plain_->next(history, budget);
    if (!std::ranges::all_of(history,
                             [](const Observation& each) { return each.result.has_value(); }))
      return {.action = Decision::Action::kWait, .reason = "each trial decides the next"};
    const Ranking ranking = rank_candidates(history, problem_.goal);
    Decision decision = search(history, ranking, budget);
    std::vector<Decision> round = affordable_repeats(history, ranking, {}, problem_, budget);
    if (decision.action == Decision::Action::kRun && !is_reserved(round, history, budget)) {
      decision.trials_left += std::ssize(round);
      return decision;
    }
    if (!round.empty()) return std::move(round.front());
    return decision;
  }

 private:
  KnobSetting split(const Config& config) const { return KnobSetting::of(config, knobs_); }

  bool has_own_candidate(const Observation& trial) const {
    return split(trial.config).candidate.identity() == problem_.baseline->identity();
  }

  Decision search(const History& history, const Ranking& ranking, const Budget& budget) {
    const Standing* leader = fastest_safe(ranking, problem_.goal.direction);
    std::optional<KnobChoice> choice;
    if (leader != nullptr) choice.emplace(problem_, history, ranking, *leader);
    std::optional<std::string> too_dear;
    const auto if_it_pays = [&](std::optional<Decision> trial) {
      if (!trial) return trial;
      auto why = reason_not_to_pay(problem_, history, budget, *leader, trial->expected_saving);
      if (!why) return trial;
      if (!too_dear) too_dear = std::move(why);
      return std::optional<Decision>();
    };
    const auto other = std::ranges::find_if(history, [&](const Observation& trial) {
      return !has_own_candidate(trial) && !was_false_start(history, trial, ranking);
    });
    if (other == history.end() && choice && is_early(history, *leader, ranking)) {
      if (auto decision = if_it_pays(choice->for_speed()))
        return with_first_candidate(std::move(*decision), *choice, history, budget);
    }
    const Config& base = other != history.end() ? other->config
                         : leader != nullptr    ? leader->config
                                                : *problem_.baseline;
    Decision ending = next_candidate(history, split(base).places, budget);
    if (ending.action == Decision::Action::kRun) {
      // Padding promises more than the last doubts about the candidates.
      const bool is_nearly_settled = choice &&
                                     ending.expected_saving < problem_.options.tolerance &&
                                     choice->knows_next_micro_batch() && !choice->for_speed();
      return is_nearly_settled ? if_it_pays(choice->against_padding()).value_or(ending) : ending;
    }

    std::optional<Decision> decision =
        choice ? if_it_pays(choice->for_speed()) : to_make_room(history);
    if (!decision && choice) decision = if_it_pays(choice->on_own_candidate());
    if (!decision && choice && !too_dear)
      decision = with_freed_memory(history, *leader, split(base));
    if (!decision && choice && !too_dear) decision = choice->without_idle_knobs();
    if (!decision && choice) decision = if_it_pays(choice->against_padding());
    if (!decision && choice) decision = if_it_pays(choice->to_offer());
    if (choice && !ending.reason.starts_with(kNotWorthATrial))
      ending.reason = too_dear.value_or("no other setting is likely to be faster");
    return decision.value_or(std::move(ending));
  }

  // Knobs that can hardly fail need no trial of their own.
  Decision with_first_candidate(Decision of_knobs, const KnobChoice& choice, const History& history,
                                const Budget& budget) {
    if (history.size() > 1 || problem_.options.algorithm != "guided" ||
        !choice.is_harmless(of_knobs.config))
      return of_knobs;
    Decision of_both = next_candidate(history, split(of_knobs.config).places, budget);
    return of_both.action == Decision::Action::kRun ? of_both : of_knobs;
  }

  // Such a trial of both, if it failed or was held up, settles neither.
  bool was_false_start(const History& history, const Observation& trial,
                       const Ranking& ranking) const {
    const auto is_safe_twin = [&](const Standing& each) {
      return each.is_safe() && each.config.identity() == trial.config.identity();
    };
    return history.size() > 1 && &trial == &history[1] && !has_own_candidate(trial) &&
           split(trial.config).places != split(*problem_.baseline).places &&
           (waits_for_data(trial) || std::ranges::none_of(ranking.standings, is_safe_twin));
  }

  // Whether knobs go before candidates, none of which can show its speed while it waits for data.
  bool is_early(const History& history, const Standing& leader, const Ranking& ranking) const {
    return history.size() == 1 || was_false_start(history, history.back(), ranking) ||
           (history.size() < kMostTrialsBeforeCandidates &&
            waits_for_data(
                *std::ranges::find(history, leader.typical_trial_id, &Observation::trial_id)));
  }

  // The usual search, which sees only the trials with these places of the knobs.
  Decision next_candidate(const History& history, const std::vector<std::size_t>& places,
                          const Budget& budget) {
    if (problem_.candidates.size() + problem_.long_shots.size() == 1)
      return {.reason = "no other setting is likely to run"};
    if (!of_candidates_) {
      without_knobs_ = problem_;
      without_knobs_.options.run_off = without_knobs_.options.finds_knobs = false;
      of_candidates_ = make_strategy(without_knobs_);
    }
    seen_.clear();
    for (const Observation& trial : history) {
      KnobSetting setting = split(trial.config);
      if (setting.places != places) continue;
      seen_.emplace_back(trial).config = std::move(setting.candidate);
    }
    const auto first =
        std::ranges::find_if(seen_, [&](const auto& trial) { return has_own_candidate(trial); });
    if (const Observation* own = find_baseline(history); first != seen_.end()) {
      first->purpose = Purpose::kBaseline;
    } else if (own != nullptr && own->result->score) {  // it stands in for one with these knobs
      seen_.insert(seen_.begin(), *own)->result->score_error =
          kDoubtOfKnobs * std::abs(*own->result->score);
    }
    Decision decision = of_candidates_->next(seen_, budget);
    if (decision.action == Decision::Action::kRun)
      decision.config = KnobSetting{decision.config, places}.config(knobs_);
    return decision;
  }

  static std::optional<Decision> unless_tried(const History& history, const Config& config,
                                              const char* reason) {
    const auto is_it = [&](const Observation& trial) {
      return trial.config.identity() == config.identity();
    };
    if (std::ranges::any_of(history, is_it)) return std::nullopt;
    return Decision{
        .action = Decision::Action::kRun, .config = config, .reason = reason, .trials_left = 2};
  }

  // Nothing has fitted yet.
  std::optional<Decision> to_make_room(const History& history) const {
    if (history.back().result->outcome != Outcome::kOom) return std::nullopt;
    KnobSetting setting = split(history.back().config);
    for (std::size_t at = 0; at < knobs_.size(); ++at) {
      const auto last = std::ssize(knobs_[at].values) - 1;
      const auto place = static_cast<std::ptrdiff_t>(setting.places[at]) - knobs_[at].memory;
      if (knobs_[at].changes.empty())
        setting.places[at] = std::clamp<std::ptrdiff_t>(place, 0, last);
    }
    return unless_tried(history, setting.config(knobs_), "these settings take less memory");
  }

  // A candidate with the next micro batch or without recompute, if one may fit now.
  std::optional<Decision> with_freed_memory(const History& history, const Standing& leader,
                                            const KnobSetting& base) const {
    KnobSetting setting = split(leader.config);
    const Config best = setting.candidate;
    const auto ran_out = [](const Observation& trial) {
      return trial.result->outcome == Outcome::kOom;
    };
    bool has_more_room = false;
    for (std::size_t at = 0; at < knobs_.size(); ++at) {
      if (knobs_[at].part == Knob::Part::kMemory && std::ranges::any_of(history, ran_out))
        setting.places[at] = knobs_[at].values.size() - 1;
      has_more_room |= knobs_[at].memory < 0 && setting.places[at] > base.places[at];
    }
    if (!has_more_room || !best.has_layout()) return std::nullopt;
    for (const Config& wanted : {Config(best).set(Dim::kRecompute, 0),
                                 Config(best).set(Dim::kMicroBatch, 2 * best[Dim::kMicroBatch])}) {
      const auto listed =
          std::ranges::find(problem_.candidates, wanted.identity(), &Config::identity);
      const auto has_fitted = [&](const Observation& trial) {
        return !ran_out(trial) && split(trial.config).candidate.identity() == wanted.identity();
      };
      if (listed == problem_.candidates.end() || std::ranges::any_of(history, has_fitted)) continue;
      setting.candidate = *listed;
      if (auto decision = unless_tried(history, setting.config(knobs_), "it may fit now"))
        return decision;
    }
    return std::nullopt;
  }

  std::unique_ptr<Strategy> plain_;
  const Problem& problem_;
  const std::vector<Knob>& knobs_;
  Problem without_knobs_;
  std::unique_ptr<Strategy> of_candidates_;
  History seen_;  // by that
};

}  // namespace

std::unique_ptr<Strategy> with_knobs(std::unique_ptr<Strategy> plain, const Problem& problem) {
  return std::make_unique<KnobSearch>(std::move(plain), problem);
}

}  // namespace partune::search

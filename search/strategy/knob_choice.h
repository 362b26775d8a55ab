// The next setting of the knobs to try, on the fastest candidate so far.
#pragma once

#include <optional>

#include "search/model/knob_effects.h"
#include "search/strategy/ranking.h"

namespace partune::search {

inline constexpr double kLongWait = 0.2;  // for data, as a share of a step, which hides all else

class KnobChoice {
 public:
  // `leader` is a safe one among the standings. All must outlive the choice.
  KnobChoice(const Problem& problem, const History& history, const Ranking& ranking,
             const Standing& leader);

  // Each gives nothing if no such trial is worth its time.
  std::optional<Decision> for_speed() const;
  std::optional<Decision> without_idle_knobs() const;
  std::optional<Decision> to_offer() const;  // one knob that is known to change the training
  // A larger micro batch has more padding, so it may lead only once that is gone.
  std::optional<Decision> against_padding() const;
  // The leader's knobs on the user's own candidate, if they alone may explain its lead.
  std::optional<Decision> on_own_candidate() const;

  // Whether a trial of these knobs is so likely to work that it may try another candidate too.
  bool is_harmless(const Config& config) const;
  bool knows_next_micro_batch() const;  // twice the leader's

 private:
  using Places = std::vector<std::size_t>;

  // The move of a knob to a place, from its neighbour on the side of the user's own.
  struct Move {
    std::size_t knob;
    std::size_t place;
  };

  Changes changes_of(const Places& places) const;
  ChangePrior prior_of(const Move& move) const;
  bool may_help(const Knob& knob, double speed_up = 1) const;  // of the rest of the step
  bool is_known_to_wait(std::size_t at, std::size_t place) const;
  bool may_win(const Knob& knob) const;
  double micro_batch_of(const Standing& standing) const;  // 0 unless the probe saw it
  std::vector<ChangeTrial> measured_trials() const;
  void narrow_to_cause(const Config& config, Changes& suspects) const;
  std::vector<Changes> failed_trials() const;
  double start_up_s(const Places& places) const;
  std::size_t reach_of(std::size_t at) const;  // how many of its values the next trial may have
  std::vector<Places> alternatives(const Places& from, std::size_t at) const;
  ChangeEffects::Prospect prospect_of(const Places& places) const;
  Places with_most(double ChangeEffects::Prospect::* figure, double least_chance = 0) const;
  bool was_tried(const Places& places) const;
  std::optional<Decision> with_last_value(std::size_t at) const;
  Decision trial_of(const Places& places, std::string reason) const;

  const Problem& problem_;
  const std::vector<Knob>& knobs_;
  const History& history_;
  const Ranking& ranking_;
  const Standing& leader_;
  const Result& best_;
  const KnobSetting setting_;  // the leader's
  std::vector<Move> moves_;
  std::optional<ChangeEffects> effects_;
};

}  // namespace partune::search

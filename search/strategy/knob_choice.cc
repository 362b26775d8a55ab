#include "search/strategy/knob_choice.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "search/strategy/evidence.h"

namespace partune::search {
namespace {

constexpr double kChanceWorthATrial = 0.2;
constexpr double kChanceOfHiddenGain = 0.15;
constexpr double kChanceWorthADoubt = 0.03;
constexpr double kKnobRunNoise = 0.012;
constexpr double kInteraction = 0.08;  // of a trial's distance from the best of its candidate
constexpr double kOnAnotherCandidate = 0.03;
constexpr double kLaterGain = 0.6;  // of each further move along the values
constexpr double kLaterSpread = 0.8;
constexpr double kCostOfAChange = 0.002;  // the user would rather not have it
constexpr double kChanceToBeIdle = 0.7;
constexpr double kLeastPartOfStep = 0.04;  // of a step, that a knob for that part needs
constexpr double kLeastPadding = 0.15;
constexpr double kShareRemoved = 0.6;  // by a knob, of its part of the step

const Result& result_of(const History& history, std::int64_t trial_id) {
  return *std::ranges::find(history, trial_id, &Observation::trial_id)->result;
}

// Negative if nothing measured it.
double share_of(Knob::Part part, const Result& result) {
  const std::optional<Probed>& probed = result.training.probed;
  if (!probed) return -1;
  switch (part) {
    case Knob::Part::kData:  // loading ahead falls behind once the rest is faster
      return std::max(probed->data_wait_share, probed->loading_share - 0.5);
    case Knob::Part::kPadding: return probed->padding_share;
    case Knob::Part::kOptimizer: return probed->optimizer_share;
    case Knob::Part::kCommunication:  // the probe sees only some of it, so a small share proves
                                      // nothing
      return probed->communication_share >= kLeastPartOfStep ? *probed->communication_share : -1;
    default: return -1;
  }
}

bool may_cause(Knob::Part part, std::span<const TrainingChange> differences) {
  using enum TrainingChange::Kind;
  const auto has_any = [&](std::initializer_list<TrainingChange::Kind> kinds) {
    return std::ranges::find_first_of(differences, kinds, {}, &TrainingChange::kind) !=
           differences.end();
  };
  if (has_any({kOrder, kNumerics})) return true;  // these may bring any other with them
  if (has_any({kCache, kSharedFile})) return part == Knob::Part::kData;
  if (has_any({kBatch, kLength, kSamples, kLearningRate, kSchedule, kEma, kBatchNorm}))
    return part == Knob::Part::kBatch;
  return part != Knob::Part::kData;
}

}  // namespace

KnobChoice::KnobChoice(const Problem& problem, const History& history, const Ranking& ranking,
                       const Standing& leader)
    : problem_(problem),
      knobs_(problem.knobs),
      history_(history),
      ranking_(ranking),
      leader_(leader),
      best_(result_of(history, leader.typical_trial_id)),
      setting_(KnobSetting::of(leader.config, knobs_)) {
  std::vector<ChangePrior> priors;
  for (std::size_t knob = 0; knob < knobs_.size(); ++knob) {
    for (std::size_t place = 0; place < knobs_[knob].values.size(); ++place) {
      if (place != knobs_[knob].own)
        priors.push_back(prior_of(moves_.emplace_back(Move{knob, place})));
    }
  }
  effects_.emplace(priors, measured_trials(), failed_trials(), problem.options.seed);
}

Changes KnobChoice::changes_of(const Places& places) const {
  Changes changes;
  for (const auto& [knob, place] : moves_)
    changes.push_back(place > knobs_[knob].own ? places[knob] >= place : places[knob] <= place);
  return changes;
}

ChangePrior KnobChoice::prior_of(const Move& move) const {
  constexpr double kDoubtOfPadding = 2;
  constexpr double kLeastSpread = 0.02;
  constexpr double kRiskWithRoom = 0.02;
  const Knob& knob = knobs_[move.knob];
  double share = -1;
  double padding = 0;
  for (const Standing& each : ranking_.standings) {
    const Result& result = result_of(history_, each.typical_trial_id);
    share = std::max(share, share_of(knob.part, result));
    padding = std::max(padding, share_of(Knob::Part::kPadding, result));
  }
  const double doubt =
      knob.doubt + (knob.part == Knob::Part::kBatch ? kDoubtOfPadding * padding : 0);
  const double gain = share < 0 ? knob.gain : -std::log1p(-kShareRemoved * share);
  const double further = std::abs(1.0 * move.place - knob.own) - 1;
  const bool is_back = move.place < knob.own;
  // Each move may double the memory.
  const bool has_room =
      problem_.hardware.is_cpu ||
      (leader_.peak_memory_mib &&
       *leader_.peak_memory_mib * std::exp2(1.0 * move.place - setting_.places[move.knob]) <
           problem_.goal.device_memory_mib);
  return {.chance = knob.chance,
          .mean = (is_back ? -gain : gain) * std::pow(kLaterGain, further),
          .spread = std::max(kLeastSpread, doubt * gain * std::pow(kLaterSpread, further)),
          .risk = knob.memory > 0 && (has_room || is_back) ? kRiskWithRoom : knob.risk};
}

bool KnobChoice::may_help(const Knob& knob, double speed_up) const {
  const double share =
      share_of(knob.part, best_) * (knob.part == Knob::Part::kPadding ? 1 : speed_up);
  const double least = knob.part == Knob::Part::kPadding ? kLeastPadding : kLeastPartOfStep;
  return (share < 0 ? knob.part != Knob::Part::kPadding : share >= least) &&
         knob.part != Knob::Part::kMemory &&
         (!knob.when || knob.when->holds({setting_.candidate, problem_.model, problem_.hardware}));
}

// A slower trial with as many loaders as this, or more, has starved.
bool KnobChoice::is_known_to_wait(std::size_t at, std::size_t place) const {
  if (knobs_[at].part != Knob::Part::kData || place >= setting_.places[at]) return false;
  return std::ranges::any_of(ranking_.standings, [&](const Standing& each) {
    const std::size_t tried = KnobSetting::of(each.config, knobs_).places[at];
    return tried >= place && tried < setting_.places[at] &&
           share_of(Knob::Part::kData, result_of(history_, each.typical_trial_id)) >=
               share_of(Knob::Part::kData, best_) + kLongWait;
  });
}

bool KnobChoice::may_win(const Knob& knob) const {
  return knob.changes.empty() || std::ranges::count(problem_.goal.allowed, knob.name) > 0 ||
         std::ranges::count(problem_.goal.allowed, knob.changes) > 0;
}

std::vector<ChangeTrial> KnobChoice::measured_trials() const {
  const CostScale scale(ranking_, problem_.goal.direction);
  std::vector<std::string> candidates{setting_.candidate.identity()};
  std::vector<double> fastest{-HUGE_VAL};
  std::vector<ChangeTrial> trials;
  for (const Standing& each : ranking_.standings) {
    if (!each.is_safe()) continue;
    const KnobSetting setting = KnobSetting::of(each.config, knobs_);
    const std::size_t group =
        std::ranges::find(candidates, setting.candidate.identity()) - candidates.begin();
    if (group == candidates.size()) {
      candidates.push_back(setting.candidate.identity());
      fastest.push_back(-HUGE_VAL);
    }
    const double speed =
        scale.cost(leader_.comparable_score()) - scale.cost(each.comparable_score());
    const double error = ranking_.noise->is_assumed()
                             ? result_of(history_, each.typical_trial_id).score_error.value_or(0)
                             : each.score_error.value_or(0);
    fastest[group] = std::max(fastest[group], speed);
    trials.push_back({changes_of(setting.places), speed,
                      std::hypot(kKnobRunNoise, scale.noise(each.score, error)), group});
  }
  for (ChangeTrial& each : trials) {
    each.noise = std::hypot(each.noise, kInteraction * (fastest[each.group] - each.speed),
                            each.group > 0 ? kOnAnotherCandidate : 0);
  }
  return trials;
}

// A micro batch or loader workers that change the training do so from their first move on.
void KnobChoice::narrow_to_cause(const Config& config, Changes& suspects) const {
  const auto standing = std::ranges::find_if(ranking_.standings, [&](const Standing& each) {
    return each.config.identity() == config.identity();
  });
  if (standing == ranking_.standings.end() || !standing->is_other_training) return;
  const Places places = KnobSetting::of(config, knobs_).places;
  std::vector<std::size_t> causes;
  for (std::size_t at = 0; at < knobs_.size(); ++at) {
    if (places[at] != setting_.places[at] && may_cause(knobs_[at].part, standing->differences))
      causes.push_back(at);
  }
  if (causes.size() != 1) return;
  const std::size_t at = causes.front();
  const Knob& knob = knobs_[at];
  if (setting_.places[at] != knob.own ||
      (knob.part != Knob::Part::kBatch && knob.part != Knob::Part::kData))
    return;
  Places first = KnobSetting::of({}, knobs_).places;
  first[at] = places[at] > knob.own ? knob.own + 1 : knob.own - 1;
  suspects = changes_of(first);
}

std::vector<Changes> KnobChoice::failed_trials() const {
  std::vector<Changes> failures;
  for (const Observation& trial : history_) {
    const KnobSetting setting = KnobSetting::of(trial.config, knobs_);
    bool has_worked = false;
    bool candidate_has_worked = false;
    for (const Standing& each : ranking_.standings) {
      if (!each.is_safe()) continue;
      has_worked |= each.config.identity() == trial.config.identity();
      candidate_has_worked |=
          KnobSetting::of(each.config, knobs_).candidate.identity() == setting.candidate.identity();
    }
    const Outcome outcome = trial.result->outcome;
    if (has_worked || !candidate_has_worked ||
        (outcome != Outcome::kOk && !blames_candidate(outcome)))
      continue;
    Changes suspects = changes_of(setting.places);
    Changes hungry = suspects;
    bool has_more_room_now = false;
    for (std::size_t at = 0; at < moves_.size(); ++at) {
      const auto& [knob, place] = moves_[at];
      const int memory = knobs_[knob].memory;
      hungry[at] = suspects[at] && memory > 0 && place > knobs_[knob].own;
      has_more_room_now |= memory < 0 && setting_.places[knob] > setting.places[knob];
    }
    if (outcome == Outcome::kOom && has_more_room_now) continue;
    if (outcome == Outcome::kOk) narrow_to_cause(trial.config, suspects);
    if (outcome == Outcome::kOom && std::ranges::count(hungry, true) > 0) suspects = hungry;
    if (std::ranges::count(suspects, true) > 0) failures.push_back(std::move(suspects));
  }
  return failures;
}

double KnobChoice::start_up_s(const Places& places) const {
  double seconds = 0;
  for (std::size_t at = 0; at < knobs_.size(); ++at)
    seconds += places[at] > setting_.places[at] ? knobs_[at].start_up_s : 0;
  return seconds;
}

bool KnobChoice::was_tried(const Places& places) const {
  const std::string identity = KnobSetting{setting_.candidate, places}.config(knobs_).identity();
  return std::ranges::any_of(
      history_, [&](const Observation& trial) { return trial.config.identity() == identity; });
}

Decision KnobChoice::trial_of(const Places& places, std::string reason) const {
  const ChangeEffects::Prospect seen =
      effects_->prospect(changes_of(setting_.places), changes_of(places), 0);
  return {.action = Decision::Action::kRun,
          .config = KnobSetting{setting_.candidate, places}.config(knobs_),
          .reason = std::move(reason),
          // What a trial teaches is worth something too.
          .expected_saving = -std::expm1(-std::max(seen.excess, seen.doubt / 2)),
          .trials_left = 3};
}

// Each further loader costs the host's memory, and the wait shows whether it is needed.
std::size_t KnobChoice::reach_of(std::size_t at) const {
  const std::size_t count = knobs_[at].values.size();
  if (knobs_[at].part != Knob::Part::kData) return count;
  const double wait = share_of(Knob::Part::kData, best_);
  return std::min(count, setting_.places[at] + (wait >= 0 && wait < kLongWait ? 2 : 3));
}

// Those of the settings that differ from `from` in this knob alone, and are open to the search.
std::vector<KnobChoice::Places> KnobChoice::alternatives(const Places& from, std::size_t at) const {
  const Knob& knob = knobs_[at];
  const double gain = effects_->prospect(changes_of(setting_.places), changes_of(from), 0).excess;
  if (!may_help(knob, std::exp(gain)) || !may_win(knob)) return {};
  std::vector<Places> all;
  for (std::size_t place = 0; place < reach_of(at); ++place) {
    if (!is_known_to_wait(at, place)) all.emplace_back(from)[at] = place;
  }
  return all;
}

// For the cost of a usual trial.
ChangeEffects::Prospect KnobChoice::prospect_of(const Places& places) const {
  if (was_tried(places)) return {};
  const double training_s = planned_training_s(problem_.goal, best_).value_or(HUGE_VAL);
  double threshold = problem_.options.tolerance + start_up_s(places) / training_s;
  for (std::size_t at = 0; at < places.size(); ++at)
    threshold += places[at] != setting_.places[at] ? kCostOfAChange : 0;
  ChangeEffects::Prospect seen =
      effects_->prospect(changes_of(setting_.places), changes_of(places), threshold);
  // A long training repays a long trial.
  const double cost = 1 + start_up_s(places) / std::max({best_.duration_s, training_s / 100, 1.0});
  seen.chance /= cost;
  seen.excess /= cost;
  if (start_up_s(places) > 0) seen.doubt = 0;
  return seen;
}

// Changes are added for as long as they raise that figure. Each must have that chance to help
// alone.
KnobChoice::Places KnobChoice::with_most(double ChangeEffects::Prospect::* figure,
                                         double least_chance) const {
  const auto may_help_alone = [&](std::size_t at, std::size_t place) {
    Places places = setting_.places;
    places[at] = place;
    return least_chance == 0 || places == setting_.places ||
           effects_->prospect(changes_of(setting_.places), changes_of(places),
                              problem_.options.tolerance)
                   .chance >= least_chance;
  };
  Places chosen = setting_.places;
  double most = 0;
  for (Places start; start != chosen;) {
    start = chosen;
    for (std::size_t at = 0; at < knobs_.size(); ++at) {
      for (Places& places : alternatives(start, at)) {
        const double worth = prospect_of(places).*figure;
        if (worth <= most || !may_help_alone(at, places[at])) continue;
        chosen = std::move(places);
        most = worth;
      }
    }
  }
  return chosen;
}

// Changes that are likely to help or to do nothing run together. They are parted only while one of
// them may be hiding a loss behind another's gain.
std::optional<Decision> KnobChoice::for_speed() const {
  // Only real news from a run-off reopens the search.
  const bool is_late = std::ranges::count(history_, Purpose::kRunOff, &Observation::purpose) > 0;
  const Places likeliest = with_most(&ChangeEffects::Prospect::excess);
  const double chance = prospect_of(likeliest).chance;
  if (chance >= kChanceWorthATrial * (is_late ? 3 : 1)) {
    return trial_of(likeliest, fmt::format("these settings have a chance of {:.0f}% to be faster",
                                           100 * chance));
  }
  std::vector<std::vector<Changes>> open(knobs_.size());
  for (std::size_t at = 0; at < knobs_.size(); ++at) {
    for (const Places& places : alternatives(setting_.places, at)) {
      if (start_up_s(places) == 0) open[at].push_back(changes_of(places));
    }
  }
  if (is_late || effects_->chance_of_more(changes_of(setting_.places), open,
                                          2 * problem_.options.tolerance) < kChanceOfHiddenGain)
    return std::nullopt;
  const Places telling = with_most(&ChangeEffects::Prospect::doubt, kChanceWorthADoubt);
  if (was_tried(telling)) return std::nullopt;
  return trial_of(telling, "to tell which of the settings matter");
}

std::optional<Decision> KnobChoice::without_idle_knobs() const {
  const auto is_plainer = [&](const Observation& trial) {
    const auto is_the_leaders = [&](const Setting& each) {
      return leader_.config.get(each.name) == each.value;
    };
    return trial.trial_id > leader_.trial_ids.front() &&
           trial.config.extras().size() < leader_.config.extras().size() &&
           std::ranges::all_of(trial.config.extras(), is_the_leaders);
  };
  if (std::ranges::any_of(history_, is_plainer)) return std::nullopt;
  const Changes now = changes_of(setting_.places);
  Places kept = setting_.places;
  for (std::size_t at = 0; at < knobs_.size(); ++at) {
    // The rest may need the room.
    if (knobs_[at].memory != 0 || is_known_to_wait(at, knobs_[at].own)) continue;
    Places fewer = kept;
    fewer[at] = knobs_[at].own;
    if (effects_->prospect(now, changes_of(fewer), -problem_.options.tolerance).chance >=
        kChanceToBeIdle)
      kept = std::move(fewer);
  }
  if (was_tried(kept)) return std::nullopt;
  return trial_of(kept, "the leader without the settings that seem to do nothing");
}

// The leader with this knob at the last value within reach. One that may not win gets a single
// trial on each layout.
std::optional<Decision> KnobChoice::with_last_value(std::size_t at) const {
  const Knob& knob = knobs_[at];
  const auto has_it = [&](const Observation& trial) {
    Config candidate = KnobSetting::of(trial.config, knobs_).candidate;
    if (candidate.has_layout())
      candidate.set(Dim::kMicroBatch, setting_.candidate[Dim::kMicroBatch]);
    return !is_null(trial.config.get(knob.name)) &&
           candidate.identity() == setting_.candidate.identity();
  };
  Places places = setting_.places;
  places[at] = reach_of(at) - 1;
  if (!may_help(knob) || was_tried(places) ||
      (!may_win(knob) && std::ranges::any_of(history_, has_it)))
    return std::nullopt;
  return trial_of(places, may_win(knob) ? "it may lead without its padding"
                                        : "it changes the training, so it can only be offered");
}

std::optional<Decision> KnobChoice::to_offer() const {
  for (std::size_t at = 0; at < knobs_.size(); ++at) {
    if (may_win(knobs_[at]) || knobs_[at].part == Knob::Part::kPadding) continue;
    if (auto trial = with_last_value(at)) return trial;
  }
  return std::nullopt;
}

std::optional<Decision> KnobChoice::on_own_candidate() const {
  if (!ranking_.baseline_place) return std::nullopt;
  const Standing& own = ranking_.standings[*ranking_.baseline_place];
  const auto has_tried_knobs_there = [&](const Observation& trial) {
    return trial.config.identity() != own.config.identity() &&
           KnobSetting::of(trial.config, knobs_).candidate.identity() == own.config.identity();
  };
  const CostScale scale(ranking_, problem_.goal.direction);
  const double lead = scale.cost(own.comparable_score()) - scale.cost(leader_.comparable_score());
  const ChangeEffects::Prospect seen =
      effects_->prospect(changes_of(KnobSetting::of(own.config, knobs_).places),
                         changes_of(setting_.places), lead + problem_.options.tolerance);
  if (seen.chance < kChanceWorthATrial || std::ranges::any_of(history_, has_tried_knobs_there))
    return std::nullopt;
  return Decision{.action = Decision::Action::kRun,
                  .config = KnobSetting{own.config, setting_.places}.config(knobs_),
                  .reason = "these settings alone may explain the leader's gain",
                  .expected_saving = -std::expm1(-seen.excess),
                  .trials_left = 2};
}

bool KnobChoice::is_harmless(const Config& config) const {
  constexpr double kLeastChanceToWork = 0.8;
  const Places places = KnobSetting::of(config, knobs_).places;
  for (std::size_t at = 0; at < knobs_.size(); ++at) {
    const Knob& knob = knobs_[at];
    if (places[at] != knob.own && (knob.memory > 0 || knob.start_up_s > 0 || !knob.changes.empty()))
      return false;
  }
  return effects_->prospect(changes_of(setting_.places), changes_of(places), 0).chance_to_work >=
         kLeastChanceToWork;
}

double KnobChoice::micro_batch_of(const Standing& standing) const {
  const std::optional<Probed>& probed =
      result_of(history_, standing.typical_trial_id).training.probed;
  return probed ? probed->micro_batch : 0;
}

bool KnobChoice::knows_next_micro_batch() const {
  return std::ranges::any_of(ranking_.standings, [&](const Standing& each) {
    return each.is_safe() && micro_batch_of(each) > 0 &&
           micro_batch_of(each) == 2 * micro_batch_of(leader_);
  });
}

std::optional<Decision> KnobChoice::against_padding() const {
  constexpr double kDoubtOfRemoval = 0.2;  // of how much time the padding takes
  if (std::ranges::count(knobs_, Knob::Part::kPadding, &Knob::part) == 0) return std::nullopt;
  const CostScale scale(ranking_, problem_.goal.direction);
  const auto cost_without = [&](const Standing& each) {
    const double padding =
        share_of(Knob::Part::kPadding, result_of(history_, each.typical_trial_id));
    return scale.cost(each.comparable_score()) +
           std::log1p(-kShareRemoved * std::max(0.0, padding));
  };
  // Less padding moves the best micro batch up, so the leader's own is the last choice.
  const auto merit = [&](const Standing& each) {
    return std::pair(micro_batch_of(each) > micro_batch_of(leader_), -cost_without(each));
  };
  const Standing* likeliest = &leader_;
  for (const Standing& each : ranking_.standings) {
    if (each.is_safe() && cost_without(each) < cost_without(leader_) + kDoubtOfRemoval &&
        merit(each) > merit(*likeliest))
      likeliest = &each;
  }
  const KnobChoice from_there(problem_, history_, ranking_, *likeliest);
  for (std::size_t at = 0; at < knobs_.size(); ++at) {
    if (knobs_[at].part != Knob::Part::kPadding) continue;
    if (auto trial = from_there.with_last_value(at)) return trial;
  }
  return std::nullopt;
}

}  // namespace partune::search

#include "search/strategy/eligibility.h"

#include <algorithm>
#include <cmath>

namespace partune::search {
namespace {

constexpr double kSpareShare = 0.05;  // of the device, for phases that were not rehearsed

// The longest first.
std::vector<const Result*> results_of(Successes trials) {
  std::vector<const Result*> runs;
  runs.reserve(trials.size());
  for (const Observation* trial : trials) runs.push_back(&*trial->result);
  std::ranges::stable_sort(runs, std::greater(), &Result::steps);
  return runs;
}

void add_loss_faults(std::span<const Successes> trials, bool has_reference,
                     std::vector<Standing>& standings) {
  std::vector<const Curve*> curves;
  curves.reserve(trials.size());
  for (const Successes each : trials) curves.push_back(&results_of(each).front()->loss);
  const std::vector<LossFault> faults = find_loss_faults(curves);
  for (std::size_t at = 0; at < faults.size(); ++at) {
    const bool is_of_level =
        faults[at] == LossFault::kOffLevel || faults[at] == LossFault::kDisputed;
    // The user's own training outweighs any majority.
    if (!has_reference || !(is_of_level || standings[at].is_probed))
      standings[at].loss_fault = faults[at];
  }
}

// A sharded model's state_dict() saves a file of the right name with no weights in it.
std::optional<std::string> missing_kind(const Phases& own, const Phases& other) {
  constexpr double kLeastModelBytes = 16 << 10;
  constexpr double kLeastShare = 0.25;
  for (const auto& [kind, bytes] : own.saved_bytes) {
    const auto found = other.saved_bytes.find(kind);
    if (found == other.saved_bytes.end() ||
        (bytes >= kLeastModelBytes && found->second < kLeastShare * bytes))
      return kind;
  }
  return std::nullopt;
}

double fullest_step(const Result& result) {
  const std::optional<Probed>& probed = result.training.probed;
  return probed && !probed->samples.empty()
             ? std::ranges::max(probed->samples, {}, &CurvePoint::value).value
             : 0;
}

void compare_rehearsals(const Result& own, Standing& standing) {
  const Result& other = *standing.rehearsal;
  standing.failed_rehearsal &= own.outcome == Outcome::kOk;  // or it is not the candidate's doing
  if (own.outcome != Outcome::kOk || other.outcome != Outcome::kOk || !own.training.phases ||
      !other.training.phases)
    return;
  if (own.training.phases->end && other.training.phases->end)
    standing.unsaved = missing_kind(*own.training.phases, *other.training.phases);
  // Only a rehearsal resumes, and a checkpoint may bring a micro batch of its own. Its longest
  // sample makes the rest unlike, and the epochs that it ends early may have short steps.
  if (fullest_step(own) == fullest_step(other)) return;
  for (const TrainingChange& each : differences_from(std::array{&own}, other, false)) {
    if (each.kind == TrainingChange::kBatch && standing.differences.empty())
      standing.differences.push_back(each);
  }
}

// By itself, as long as the user's command has had no rehearsal.
void judge_rehearsal(const Result& own_trial, Standing& standing) {
  const Result& rehearsal = *standing.rehearsal;
  const Phases* phases = standing.phases();
  standing.failed_rehearsal = blames_candidate(rehearsal.outcome);
  standing.needs_own_rehearsal =
      phases == nullptr || phases->end ||
      std::ranges::count(differences_from(std::array{&own_trial}, rehearsal, false),
                         TrainingChange::kBatch, &TrainingChange::kind) > 0;
}

// Where a replica has other workers, each of them sees other samples.
void compare_samples(const Standing& own, const Result& own_trial, const Result& trial,
                     Standing& standing) {
  const auto is_same = [&](Dim dim) { return standing.config[dim] == own.config[dim]; };
  if (!standing.differences.empty() ||
      !std::ranges::all_of(std::array{Dim::kMp, Dim::kPp, Dim::kCp}, is_same))
    return;
  auto difference = difference_in_samples(own_trial, trial);
  if (!difference && own.rehearsal && standing.rehearsal)
    difference = difference_in_samples(*own.rehearsal, *standing.rehearsal);
  if (difference) standing.differences.push_back(*difference);
}

void require_spare_memory(const Standing& own, const Goal& goal, Standing& standing) {
  if (!goal.device_memory_mib || !own.peak_memory_mib ||
      standing.peak_memory_mib <= own.peak_memory_mib ||
      standing.peak_memory_mib <= (1 - kSpareShare) * *goal.device_memory_mib)
    return;
  if (standing.is_probed && !standing.rehearsal) return;  // it may yet prove itself
  const Phases* phases = standing.phases();
  if (phases != nullptr && phases->longest_sample && !phases->may_hide_evaluation()) return;
  standing.differences.push_back(
      {TrainingChange::kMemory, *own.peak_memory_mib, *standing.peak_memory_mib});
}

bool is_allowed(const Standing& standing, const Config& own, const Goal& goal) {
  const auto allows = [&](std::string_view name) {
    return std::ranges::count(goal.allowed, name) > 0;
  };
  const auto is_by_allowed = [&](const Setting& each) {
    return allows(each.name) && each.value != own.get(each.name);
  };
  return std::ranges::any_of(standing.config.settings(), is_by_allowed) ||
         std::ranges::all_of(causes_among(standing.differences), [&](const TrainingChange& each) {
           return allows(kDifferenceNames[each.kind]) ||
                  (each.kind == TrainingChange::kPrecision &&
                   allows(kDifferenceNames[TrainingChange::kNumerics]));
         });
}

// The time of a trial that was not that of steady steps.
double overhead_s(const Result& result) {
  if (!result.startup_s || !result.step_s) return 0;
  return *result.startup_s + result.warm_up_steps * *result.step_s * (result.warm_up_depth - 1);
}

// Such as compiling. Caches and load make any start vary, so only a far longer one counts.
void weigh_start_up(const Result& result, const Result& plainer, const Goal& goal,
                    Standing& standing) {
  constexpr double kLeastDelayS = 10;
  const double delay_s = overhead_s(result) - overhead_s(plainer);
  const auto own_s = planned_training_s(goal, result);
  const auto other_s = planned_training_s(goal, plainer);
  if (own_s && other_s && *own_s < *other_s && delay_s > *other_s - *own_s &&
      delay_s > std::max(kLeastDelayS, overhead_s(plainer)))
    standing.differences.push_back({TrainingChange::kStartUp, *other_s - *own_s, delay_s});
}

}  // namespace

void judge_training(std::span<const Successes> trials, const Observation* baseline,
                    const Goal& goal, std::vector<Standing>& standings) {
  const auto trials_of = [&](const Standing& each) { return trials[&each - standings.data()]; };
  for (Standing& each : standings) {
    const Observation& first = *trials_of(each).front();
    each.rehearsal = first.rehearsal;
    each.refuted_setting = first.result->training.refuted_setting;
    each.is_probed = first.result->training.probed.has_value();
  }
  const auto own = std::ranges::find_if(standings, [&](const Standing& each) {
    return baseline != nullptr && each.config.identity() == baseline->config.identity();
  });
  if (goal.checks_loss) add_loss_faults(trials, own != standings.end(), standings);
  if (own == standings.end()) return;

  std::vector<const Result*> own_runs = results_of(trials_of(*own));
  // The first of them is the measure, and a long run has more steps to compare.
  std::ranges::stable_partition(own_runs, [](const Result* each) { return !each->cut_short; });
  for (Standing& each : standings) {
    if (&each == &*own) continue;
    each.differences =
        differences_from(own_runs, *results_of(trials_of(each)).front(), goal.checks_loss);
    // Sharding keeps its own types, where the probe does not see them.
    if (each.config[Dim::kSharding] != own->config[Dim::kSharding] ||
        each.config[Dim::kStage] != own->config[Dim::kStage]) {
      std::erase_if(each.differences, [](const TrainingChange& one) {
        return one.kind == TrainingChange::kPrecision;
      });
    }
    if (each.rehearsal) judge_rehearsal(*own_runs.front(), each);
    if (each.rehearsal && own->rehearsal) compare_rehearsals(*own->rehearsal, each);
    compare_samples(*own, *own_runs.front(), *results_of(trials_of(each)).front(), each);
    require_spare_memory(*own, goal, each);
    each.is_other_training = !each.differences.empty() && !is_allowed(each, own->config, goal);
  }
  for (Standing& each : standings) {
    for (const Standing& other : standings) {
      if (&each == &*own || !each.differences.empty()) break;
      if (!other.is_safe()) continue;
      weigh_start_up(*trials_of(each).front()->result, *trials_of(other).front()->result, goal,
                     each);
      each.is_other_training = !each.differences.empty() && !is_allowed(each, own->config, goal);
    }
  }
}

std::optional<Decision> due_rerun(const History& history, const Ranking& ranking,
                                  const Goal& goal) {
  if (!ranking.baseline_place) return std::nullopt;
  const Standing& own = ranking.standings[*ranking.baseline_place];
  // A job that seeds itself from the clock starts from another loss each time, and one repeat may
  // then be close by luck.
  constexpr int kRunsOfUnseededJob = 4;
  constexpr double kSameStart = 1e-3;
  int runs = 0;
  std::vector<double> first_losses;
  for (const Observation& trial : history) {
    if (trial.config.identity() != own.config.identity()) continue;
    ++runs;
    if (trial.result && trial.result->training.probed &&
        !trial.result->training.probed->loss.empty())
      first_losses.push_back(trial.result->training.probed->loss.front().value);
  }
  const bool is_unseeded = std::ranges::any_of(first_losses, [&](double loss) {
    return std::abs(loss - first_losses.front()) > kSameStart * std::abs(loss);
  });
  const auto may_yet_win = [&](const Standing& each) {
    return each.is_other_training && may_be_chance(each.differences) &&
           is_better(goal.direction, each.comparable_score(),
                     ranking.standings.front().comparable_score());
  };
  if (runs >= (is_unseeded ? kRunsOfUnseededJob : 2) ||
      std::ranges::none_of(ranking.standings, may_yet_win))
    return std::nullopt;
  return Decision{.action = Decision::Action::kRun,
                  .config = own.config,
                  .purpose = Purpose::kRunOff,
                  .reason = "a repeat, to see how far the loss differs by chance"};
}

std::optional<Decision> due_rehearsal(const Ranking& ranking) {
  if (!ranking.baseline_place) return std::nullopt;
  const Standing& leader = ranking.standings.front();
  const Standing& own = ranking.standings[*ranking.baseline_place];
  const auto rehearse = [](const Standing& standing, const char* reason) {
    return Decision{.action = Decision::Action::kRun,
                    .config = standing.config,
                    .purpose = Purpose::kRehearsal,
                    .reason = reason};
  };
  if (!own.rehearsal && std::ranges::any_of(ranking.standings, &Standing::needs_own_rehearsal))
    return rehearse(own, "to see what your own command saves");
  if (&leader == &own || !leader.is_probed || !leader.is_safe() || leader.rehearsal)
    return std::nullopt;
  return rehearse(leader, "the leader's real command, through what trials skip");
}

}  // namespace partune::search

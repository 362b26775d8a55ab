#include "tuner/record/scoreboard.h"

#include <algorithm>
#include <set>

#include "tuner/record/score_scale.h"

namespace partune::tuner {
namespace {

constexpr std::size_t kAlwaysRanked = 64;
constexpr std::size_t kWitnesses = 8;

}  // namespace

Scoreboard::Scoreboard(storage::Run current_run, std::vector<storage::Trial> trials)
    : run(std::move(current_run)),
      trials_(std::move(trials)),
      gpu_count_(run.hardware.gpu_count()) {
  for (const storage::Trial& trial : trials_) count_gpus_of(trial);
  rebuild();
}

search::Ranking Scoreboard::ranking() const {
  return ScoreScale(run, trials_).rank(history_, run.goal);
}

const storage::Trial& Scoreboard::add(storage::Trial started) {
  const storage::Trial& trial = trials_.emplace_back(std::move(started));
  if (trial.counts()) history_.push_back({trial.id, trial.config, first_purpose(trial, trials_)});
  return trial;
}

void Scoreboard::finish(storage::Trial ended) {
  storage::Trial& trial = find(ended.id);
  trial = std::move(ended);
  count_gpus_of(trial);
  const ScoreScale scale(run, trials_);
  const bool is_repeat = trial.counts() && !tried_.insert(trial.config.identity()).second;
  has_repeats_ |= is_repeat;
  if (history_.size() <= kAlwaysRanked || has_repeats_ || !scale.is_fixed() || !trial.counts())
    return rebuild();

  // Without repeats, a result changes nothing among the others. The first that worked stand in for
  // them all when its loss is checked.
  observation(trial.id)->result = scale.comparable(trial);
  std::set ids{trial.id, leader_ ? leader_->typical_trial_id : trial.id};
  if (const auto* baseline = find_baseline(history_)) ids.insert(baseline->trial_id);
  for (auto each = history_.begin(); each != history_.end() && ids.size() < kWitnesses + 2;
       ++each) {
    if (each->result && each->result->score) ids.insert(each->trial_id);
  }
  search::History rivals;
  for (const std::int64_t id : ids) rivals.push_back(*observation(id));
  choose_leader(rivals);
}

void Scoreboard::set_aside(const std::vector<std::int64_t>& trial_ids) {
  for (const std::int64_t id : trial_ids) find(id).set_aside = true;
  rebuild();
}

void Scoreboard::count_gpus_of(const storage::Trial& trial) {
  if (trial.result) gpu_count_ = std::max(gpu_count_, trial.result->training.cards_taken);
}

storage::Trial& Scoreboard::find(std::int64_t id) {
  return *std::ranges::lower_bound(trials_, id, {}, &storage::Trial::id);
}

search::History::iterator Scoreboard::observation(std::int64_t id) {
  return std::ranges::lower_bound(history_, id, {}, &search::Observation::trial_id);
}

void Scoreboard::choose_leader(const search::History& among) {
  const search::Ranking ranked = ScoreScale(run, trials_).rank(among, run.goal);
  leader_.reset();
  if (!ranked.standings.empty()) leader_ = ranked.standings.front();
}

void Scoreboard::rebuild() {
  history_ = ScoreScale(run, trials_).history();
  tried_.clear();
  has_repeats_ = false;
  for (const search::Observation& trial : history_) {
    if (trial.result && !tried_.insert(trial.config.identity()).second) has_repeats_ = true;
  }
  choose_leader(history_);
}

}  // namespace partune::tuner

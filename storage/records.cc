#include "storage/records.h"

#include <algorithm>
#include <chrono>

namespace partune::storage {
namespace {

// In the order of Flag.
constexpr std::string_view kFlagNames[] = {
    "samples_dropped", "closing_average", "few_samples",    "disturbed",
    "shared_device",   "throttled",       "time_limit",     "score_tight",
    "cannot_win",      "lingering",       "enough_steps",   "one_off_dropped",
    "steps_skipped",   "failed_at_exit",  "no_metric_file", "no_step_time"};

}  // namespace

double unix_now_s() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::optional<Flag> parse_flag(std::string_view name) {
  const auto* found = std::ranges::find(kFlagNames, name);
  if (found == std::end(kFlagNames)) return std::nullopt;
  return static_cast<Flag>(found - kFlagNames);
}

std::vector<std::string> names_of(const std::vector<Flag>& flags) {
  std::vector<std::string> names;
  names.reserve(flags.size());
  for (const Flag flag : flags) names.emplace_back(kFlagNames[static_cast<int>(flag)]);
  return names;
}

bool Evidence::has(Flag flag) const { return std::ranges::count(flags, flag) > 0; }

int gpus_used(const Trial& trial, const search::Hardware& hardware) {
  const int planned = trial.config.has_layout() ? trial.config.gpu_count() : hardware.gpu_count();
  return std::max(planned, trial.result ? trial.result->training.cards_taken : 0);
}

const Trial& find_trial(const std::vector<Trial>& trials, std::int64_t id) {
  return *std::ranges::lower_bound(trials, id, {}, &Trial::id);
}

std::vector<const Trial*> attempts(const Trial& trial, const std::vector<Trial>& trials) {
  std::vector<const Trial*> chain{&trial};
  while (chain.back()->retry_of) {
    const auto earlier = std::ranges::lower_bound(trials, *chain.back()->retry_of, {}, &Trial::id);
    if (earlier == trials.end() || earlier->id >= chain.back()->id) break;
    chain.push_back(&*earlier);
  }
  return chain;
}

search::Purpose first_purpose(const Trial& trial, const std::vector<Trial>& trials) {
  return trial.retry_of ? attempts(trial, trials).back()->purpose : trial.purpose;
}

search::History history_of(const std::vector<Trial>& trials) {
  search::History history;
  history.reserve(trials.size());
  for (const Trial& trial : trials) {
    if (trial.counts())
      history.push_back({trial.id, trial.config, first_purpose(trial, trials), trial.result});
    if (!trial.is_rehearsal() || trial.set_aside || !trial.result) continue;
    const auto first = std::ranges::find_if(history, [&](const search::Observation& each) {
      return each.result && each.result->score && each.config.identity() == trial.config.identity();
    });
    if (first != history.end()) first->rehearsal = std::make_shared<search::Result>(*trial.result);
  }
  return history;
}

}  // namespace partune::storage

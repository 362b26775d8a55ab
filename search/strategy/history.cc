#include "search/strategy/history.h"

#include <algorithm>
#include <array>
#include <span>

namespace partune::search {
namespace {

constexpr std::array<std::string_view, 9> kOutcomeNames{"ok",         "oom",   "invalid_config",
                                                        "comm_error", "nan",   "hang",
                                                        "no_metric",  "error", "interrupted"};
constexpr std::array<std::string_view, 6> kPurposeNames{"search", "retry",    "run_off",
                                                        "verify", "baseline", "rehearsal"};

template <typename Enum, std::size_t kCount>
std::optional<Enum> parse(const std::array<std::string_view, kCount>& names,
                          std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string_view to_string(Outcome outcome) { return kOutcomeNames[static_cast<int>(outcome)]; }
std::string_view to_string(Purpose purpose) { return kPurposeNames[static_cast<int>(purpose)]; }

std::optional<Outcome> parse_outcome(std::string_view name) {
  return parse<Outcome>(kOutcomeNames, name);
}

std::optional<Purpose> parse_purpose(std::string_view name) {
  return parse<Purpose>(kPurposeNames, name);
}

// A figure need not be logged at every step, so the warm-up's share of its values is left out.
void Result::add_figure(const std::string& name, const Curve& values) {
  const std::int64_t count = std::ssize(values);
  const std::int64_t early = steps > 0 ? (count * warm_up_steps + steps - 1) / steps : 0;
  const auto [low, high] = std::ranges::minmax(
      std::span(values).subspan(std::min(early, count - 1)), {}, &CurvePoint::value);
  figures[name] = {low.value, high.value};
}

void TrialIndex::update(const History& history) {
  history_ = &history;
  auto trial = std::ranges::upper_bound(history, last_id_, {}, &Observation::trial_id);
  for (; trial != history.end(); ++trial) {
    last_id_ = trial->trial_id;
    const std::string identity = trial->config.identity();
    if (find(identity) == nullptr) trial_ids_[identity] = last_id_;
  }
}

const Observation* TrialIndex::find(const std::string& identity) const {
  const auto id = trial_ids_.find(identity);
  if (id == trial_ids_.end()) return nullptr;
  const auto trial = std::ranges::lower_bound(*history_, id->second, {}, &Observation::trial_id);
  return trial != history_->end() && trial->trial_id == id->second ? &*trial : nullptr;
}

}  // namespace partune::search

#include "search/strategy/run_off.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>

namespace partune::search {
namespace {

constexpr std::size_t kMostContenders = 3;
constexpr int kMostRounds = 3;
constexpr int kMostTrials = 12;  // however often the lead changes hands

// Before any repeat the noise between runs is only a guess, so a lead must be this clear.
constexpr double kClearWithoutRepeats = 0.05;

}  // namespace

std::vector<Config> run_off_round(const History& history, const Ranking& ranking,
                                  Direction direction, double tolerance) {
  std::map<std::string, int> attempts;
  int total = 0;
  for (const Observation& trial : history) {
    if (trial.purpose != Purpose::kRunOff) continue;
    ++attempts[trial.config.identity()];
    ++total;
  }
  if (ranking.standings.empty() || total >= kMostTrials) return {};
  const auto rounds_of = [&](const Standing* s) { return attempts[s->config.identity()]; };

  const Standing& leader = ranking.standings.front();
  std::vector<const Standing*> contenders{&leader};
  for (const Standing& rival : std::span(ranking.standings).subspan(1)) {
    if (!rival.is_safe() || contenders.size() == kMostContenders) break;
    const Margin margin = margin_between(leader, rival, direction);
    const bool both_repeated = rounds_of(&leader) > 0 && rounds_of(&rival) > 0;
    const bool close = margin.tie || (total < 2 && margin.lead < kClearWithoutRepeats);
    const bool settled = both_repeated && *margin.low > -tolerance;
    if (close && !settled) contenders.push_back(&rival);
  }
  if (contenders.size() < 2) return {};

  // Only those that are a round behind run, so that the repeats interleave.
  const int round = rounds_of(std::ranges::min(contenders, {}, rounds_of));
  std::vector<Config> due;
  for (const Standing* contender : contenders) {
    if (round < kMostRounds && rounds_of(contender) == round) due.push_back(contender->config);
  }
  return due;
}

}  // namespace partune::search

#include "search/strategy/run_off.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <unordered_map>

namespace partune::search {
namespace {

constexpr std::size_t kMostContenders = 3;
constexpr int kMostRounds = 3;
constexpr int kMostSecondChances = 2;
constexpr int kMostTrials = 12;  // however often the lead changes hands

// Before any repeat the noise between runs is only a guess, so a lead must be this clear.
constexpr double kClearLead = 0.05;
constexpr double kDisagreement = 0.1;  // between two runs, of which one was then an accident

class RunOff {
 public:
  RunOff(const History& history, const Ranking& ranking, const Problem& problem)
      : history_(history), standings_(ranking.standings), problem_(problem) {
    for (const Observation& trial : history) {
      if (trial.purpose != Purpose::kRunOff) continue;
      ++attempts_[trial.config.identity()];
      ++total_;
    }
  }

  std::vector<Config> round(std::span<const std::int64_t> disappointments) const {
    if (standings_.empty() || total_ >= kMostTrials) return {};
    std::vector<Config> due;
    const auto doubtful = std::ranges::find_if(standings_, [&](const Standing& standing) {
      return standing.is_safe() && is_in_doubt(standing, disappointments);
    });
    if (doubtful != standings_.end()) due.push_back(doubtful->config);
    const std::vector<const Standing*> leaders = contenders();
    if (leaders.size() < 2) return due;

    // Only those that are a round behind run, so that the repeats interleave.
    int fewest = kMostRounds - 1;
    for (const Standing* leader : leaders) fewest = std::min(fewest, attempts(*leader));
    for (const Standing* leader : leaders) {
      if (attempts(*leader) == fewest) due.push_back(leader->config);
    }
    return due;
  }

 private:
  int attempts(const Standing& standing) const {
    const auto found = attempts_.find(standing.config.identity());
    return found == attempts_.end() ? 0 : found->second;
  }

  Margin lead_over(const Standing& rival) const {
    return margin_between(standings_.front(), rival, problem_.goal.direction);
  }

  // Whether an accident may be all that keeps the candidate from the lead.
  bool is_in_doubt(const Standing& standing, std::span<const std::int64_t> disappointments) const {
    if (standing.trial_ids.size() == 1 && attempts(standing) == 0) {
      return total_ < kMostSecondChances &&
             std::ranges::count(disappointments, standing.trial_ids.front()) > 0;
    }
    if (standing.trial_ids.size() != 2 || attempts(standing) > 1) return false;
    const auto score_of = [&](std::int64_t id) {
      return *std::ranges::find(history_, id, &Observation::trial_id)->result->score;
    };
    const double first = score_of(standing.trial_ids[0]);
    const double second = score_of(standing.trial_ids[1]);
    const double better = is_better(problem_.goal.direction, first, second) ? first : second;
    return std::abs(first - second) > kDisagreement * std::abs(standing.score) &&
           lead_over({.score = better}).lead < kClearLead;
  }

  std::vector<const Standing*> contenders() const {
    const Standing& best = standings_.front();
    std::vector<const Standing*> leaders{&best};
    for (const Standing& rival : standings_.subspan(1)) {
      if (!rival.is_safe() || leaders.size() == kMostContenders) break;
      const Margin margin = lead_over(rival);
      const bool close = margin.tie || (total_ < 2 && margin.lead < kClearLead);
      // More repeats would not pay once the rival cannot be better by more than the tolerance.
      const bool settled =
          attempts(best) > 0 && attempts(rival) > 0 && *margin.low > -problem_.options.tolerance;
      if (close && !settled) leaders.push_back(&rival);
    }
    return leaders;
  }

  const History& history_;
  std::span<const Standing> standings_;
  const Problem& problem_;
  std::unordered_map<std::string, int> attempts_;  // by identity
  int total_ = 0;
};

}  // namespace

std::vector<Config> run_off_round(const History& history, const Ranking& ranking,
                                  std::span<const std::int64_t> disappointments,
                                  const Problem& problem) {
  return RunOff(history, ranking, problem).round(disappointments);
}

}  // namespace partune::search

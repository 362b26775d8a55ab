#include "search/strategy/random.h"

#include <algorithm>
#include <unordered_set>

#include "search/model/random_numbers.h"

namespace partune::search {
namespace {

class Random : public Strategy {
 public:
  explicit Random(const Problem& problem) {
    for (const Config& config : problem.candidates) order_.emplace_back(&config, config.identity());
    RandomNumbers random(problem.options.seed);
    for (std::size_t left = order_.size(); left > 1; --left) {
      std::swap(order_[left - 1], order_[random.below(left)]);
    }
    auto unplaced = order_.begin();
    for (const Pattern& pattern : problem.options.schedule_prior) {
      const auto match = std::find_if(
          unplaced, order_.end(), [&](const auto& entry) { return pattern.matches(*entry.first); });
      if (match != order_.end()) std::rotate(unplaced++, match, match + 1);
    }
  }

  Decision next(const History& history, const Budget& /*budget*/) override {
    std::unordered_set<std::string> tried;
    for (const Observation& trial : history) tried.insert(trial.config.identity());
    const auto is_untried = [&](const auto& entry) { return !tried.contains(entry.second); };
    const auto found = std::ranges::find_if(order_, is_untried);
    if (found == order_.end()) return {.reason = "every candidate has been tried"};
    return {.action = Decision::Action::kRun,
            .config = *found->first,
            .reason = "next in random order",
            .trials_left = std::count_if(found, order_.end(), is_untried)};
  }

 private:
  std::vector<std::pair<const Config*, std::string>> order_;  // with identities
};

}  // namespace

std::unique_ptr<Strategy> make_random(const Problem& problem) {
  return std::make_unique<Random>(problem);
}

}  // namespace partune::search

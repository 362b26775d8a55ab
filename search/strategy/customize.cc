#include "search/strategy/customize.h"

#include <unordered_set>

namespace partune::search {
namespace {

class Customize : public Strategy {
 public:
  explicit Customize(const Problem& problem) : rows_(problem.candidates) {}

  Decision next(const History& history, const Budget& /*budget*/) override {
    for (; seen_ < history.size(); ++seen_) tried_.insert(history[seen_].config.identity());
    while (!rows_.empty() && tried_.contains(rows_.front().identity())) rows_ = rows_.subspan(1);
    if (rows_.empty()) return {.reason = "every row of configs_csv has been tried"};
    return {.action = Decision::Action::kRun,
            .config = rows_.front(),
            .reason = "next in configs_csv",
            .trials_left = std::ssize(rows_)};
  }

 private:
  std::span<const Config> rows_;  // from the first that is untried
  std::unordered_set<std::string> tried_;
  std::size_t seen_ = 0;
};

}  // namespace

std::unique_ptr<Strategy> make_customize(const Problem& problem) {
  return std::make_unique<Customize>(problem);
}

}  // namespace partune::search

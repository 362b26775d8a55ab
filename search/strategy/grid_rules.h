// Paddle's history rules: what the result of one candidate says about its siblings.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "search/strategy/strategy.h"

namespace partune::search {

class GridRules {
 public:
  enum class Lesson { kSucceeded, kOutOfMemory };

  explicit GridRules(const SearchOptions& options);

  // The configuration must outlive this object.
  void learn(const Config& config, Lesson lesson);

  // Why the candidate need not run, if so. It then inherits its sibling's lesson.
  std::optional<RuledOut> prune(const Config& config);

 private:
  struct Rule {
    std::string name;
    Lesson lesson;  // of the sibling
    std::function<bool(const Config& sibling, const Config& candidate)> applies;
    std::string sibling_has;  // completes "the same with ..."
  };
  struct Sibling {
    const Config* config;
    Lesson lesson;
  };
  // Candidates are siblings when they differ only in the named dimensions.
  struct Family {
    std::vector<std::string> varying;
    std::vector<Rule> rules;
    std::unordered_map<std::string, std::vector<Sibling>> siblings;

    std::string key(Config config) const;
  };

  void add_refined_family(const std::vector<std::string>& operators);
  void add_ordered_family(const OrderedDimension& ordered);

  std::vector<Family> families_;
};

}  // namespace partune::search

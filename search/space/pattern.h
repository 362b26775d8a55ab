// The patterns of schedule_prior and invalid_strategy, such as "stage3_mp*".
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "search/space/config.h"

namespace partune::search {

class Pattern {
 public:
  // Throws std::invalid_argument, naming the term that cannot be read.
  explicit Pattern(std::string_view text);

  bool matches(const Config& config) const;
  const std::string& text() const { return text_; }

 private:
  struct Term {
    Dim dim;
    std::optional<int> number;  // nothing for "*"
  };
  static bool holds(const Term& term, const Config& config);

  std::string text_;
  std::vector<Term> terms_;
};

}  // namespace partune::search

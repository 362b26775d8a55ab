// Expressions over a candidate, in a small part of Python: "mp_degree * pp_degree <= 16",
// "ep > 1 implies mp == 1", "stage if sharding > 1 else 0".
#pragma once

#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "search/space/variables.h"

namespace partune::search {

// What an Expression throws for a name that is not a variable.
class UnknownName : public std::invalid_argument {
 public:
  explicit UnknownName(const std::string& unknown)
      : std::invalid_argument("the name " + unknown + " is not known"), name(unknown) {}
  std::string name;
};

bool is_truthy(const Value& value);

// Gives the value of what stands within ${...}. May throw std::invalid_argument.
using Answers = std::function<Value(const std::string& question)>;

class Expression {
 public:
  // `extras` are the names of the dimensions outside the table. Each ${...} is answered now, so no
  // answer is ever parsed; without `answers` it is null. Throws std::invalid_argument.
  Expression(std::string_view text, std::span<const std::string> extras,
             const Answers& answers = {});
  explicit Expression(const Variable& variable);

  // Arithmetic that has no answer, such as a division by zero, gives null.
  Value evaluate(const Scope& scope) const { return evaluate_(scope); }
  bool holds(const Scope& scope) const { return is_truthy(evaluate(scope)); }

  bool mentions(std::string_view variable) const;
  bool is_constant() const { return variables_.empty(); }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
  std::vector<std::string> variables_;
  std::function<Value(const Scope&)> evaluate_;
};

}  // namespace partune::search

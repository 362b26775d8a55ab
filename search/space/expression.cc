#include "search/space/expression.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

namespace partune::search {
namespace {

using Term = std::function<Value(const Scope&)>;

constexpr std::size_t kLongestText = 1000;  // which also bounds the parser's recursion
constexpr double kLargestExactInteger = 9007199254740992.0;

// NaN stands for whatever is not a number, so that it spreads and compares as false.
double to_number(const Value& value) {
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return static_cast<double>(*integer);
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? 1 : 0;
  const auto* real = std::get_if<double>(&value);
  return real ? *real : std::nan("");
}

Value from_number(double number) {
  if (!std::isfinite(number)) return {};
  const bool whole = number == std::floor(number) && std::abs(number) <= kLargestExactInteger;
  return whole ? Value(static_cast<std::int64_t>(number)) : Value(number);
}

bool equal(const Value& left, const Value& right) {
  return left == right || to_number(left) == to_number(right);
}

struct Operator {
  std::string_view symbol;
  Value (*apply)(const Value&, const Value&);
};

template <typename Compare>
Value ordered(const Value& left, const Value& right) {
  return Compare{}(to_number(left), to_number(right));
}

template <typename Operation>
Value arithmetic(const Value& left, const Value& right) {
  return from_number(Operation{}(to_number(left), to_number(right)));
}

Value add_or_join(const Value& left, const Value& right) {
  const auto* start = std::get_if<std::string>(&left);
  return start && !is_null(right) ? Value(*start + to_text(right))
                                  : arithmetic<std::plus<>>(left, right);
}

struct FloorDivides {
  double operator()(double left, double right) const { return std::floor(left / right); }
};

struct Remainder {
  double operator()(double left, double right) const {
    return left - right * std::floor(left / right);
  }
};

// A longer symbol stands before its prefix.
constexpr Operator kComparisons[] = {
    {"==", [](const Value& left, const Value& right) -> Value { return equal(left, right); }},
    {"!=", [](const Value& left, const Value& right) -> Value { return !equal(left, right); }},
    {"<=", ordered<std::less_equal<>>},
    {">=", ordered<std::greater_equal<>>},
    {"<", ordered<std::less<>>},
    {">", ordered<std::greater<>>},
};
constexpr Operator kSums[] = {{"+", add_or_join}, {"-", arithmetic<std::minus<>>}};
constexpr Operator kProducts[] = {{"*", arithmetic<std::multiplies<>>},
                                  {"//", arithmetic<FloorDivides>},
                                  {"/", arithmetic<std::divides<>>},
                                  {"%", arithmetic<Remainder>}};

Term constant_term(Value value) {
  return [value = std::move(value)](const Scope&) { return value; };
}

Term applied(const Operator& op, Term left, Term right) {
  return [&op, left = std::move(left), right = std::move(right)](const Scope& scope) {
    return op.apply(left(scope), right(scope));
  };
}

Term chosen(Term condition, Term then, Term otherwise) {
  return [condition = std::move(condition), then = std::move(then),
          otherwise = std::move(otherwise)](const Scope& scope) {
    return is_truthy(condition(scope)) ? then(scope) : otherwise(scope);
  };
}

Term negated(Term term) {
  return chosen(std::move(term), constant_term(false), constant_term(true));
}
Term both(Term left, Term right) {
  return chosen(std::move(left), std::move(right), constant_term(false));
}
Term either(Term left, Term right) {
  return chosen(std::move(left), constant_term(true), std::move(right));
}

bool is_name_letter(char letter) {
  const auto byte = static_cast<unsigned char>(letter);
  return std::isalnum(byte) || letter == '_' || letter == '.' || byte >= 0x80;
}

// One method per level of precedence, loosest first.
class Parser {
 public:
  Parser(std::string_view text, std::span<const std::string> extras, const Answers& answers,
         std::vector<std::string>& variables)
      : rest_(text), extras_(extras), answers_(answers), variables_(variables) {}

  Term whole() {
    Term term = conditional();
    if (!rest().empty()) fail(rest_.starts_with('=') ? "== for a comparison" : "an operator");
    return term;
  }

 private:
  Term conditional() {
    Term term = disjunction();
    if (take("implies")) return either(negated(std::move(term)), conditional());
    if (!take("if")) return term;
    Term condition = disjunction();
    expect("else");
    return chosen(std::move(condition), std::move(term), conditional());
  }

  Term disjunction() {
    Term term = conjunction();
    while (take("or") || take("||")) term = either(std::move(term), conjunction());
    return term;
  }

  Term conjunction() {
    Term term = negation();
    while (take("and") || take("&&")) term = both(std::move(term), negation());
    return term;
  }

  Term negation() { return take("not") || take("!") ? negated(negation()) : comparison(); }

  Term comparison() {
    Term left = sum();
    if (take("in")) return membership(std::move(left));
    if (take("not")) {
      expect("in");
      return negated(membership(std::move(left)));
    }
    Term chain;  // 2 <= mp <= 8
    while (const Operator* op = take_any(kComparisons)) {
      Term right = sum();
      Term link = applied(*op, std::move(left), right);
      chain = chain ? both(std::move(chain), std::move(link)) : std::move(link);
      left = std::move(right);
    }
    return chain ? chain : left;
  }

  Term membership(Term needle) {
    const bool round = take("(");
    if (!round) expect("[");
    std::vector<Term> items;
    do {
      items.push_back(conditional());
    } while (take(","));
    expect(round ? ")" : "]");
    return [needle = std::move(needle), items = std::move(items)](const Scope& scope) -> Value {
      const Value value = needle(scope);
      return std::ranges::any_of(items,
                                 [&](const Term& item) { return equal(value, item(scope)); });
    };
  }

  Term sum() { return left_to_right(kSums, &Parser::product); }
  Term product() { return left_to_right(kProducts, &Parser::atom); }

  Term left_to_right(std::span<const Operator> operators, Term (Parser::*operand)()) {
    Term term = (this->*operand)();
    while (const Operator* op = take_any(operators)) {
      term = applied(*op, std::move(term), (this->*operand)());
    }
    return term;
  }

  Term atom() {
    if (take("-")) return applied(kSums[1], constant_term(std::int64_t{0}), atom());
    if (take("(")) {
      Term term = conditional();
      expect(")");
      return term;
    }
    if (take("${")) return question();
    if (take("true") || take("True")) return constant_term(true);
    if (take("false") || take("False")) return constant_term(false);
    if (take("null") || take("None")) return constant_term({});
    if (rest_.starts_with('\'') || rest_.starts_with('"')) return quoted();
    if (rest_.empty() || !is_name_letter(rest_.front())) fail("a name, a number or a quoted text");
    return std::isdigit(static_cast<unsigned char>(rest_.front())) ? number() : variable();
  }

  Term question() {
    const std::size_t end = rest_.find('}');
    if (end == std::string_view::npos) fail("a closing }");
    const std::string text(rest_.substr(0, end));
    rest_.remove_prefix(end + 1);
    return constant_term(answers_ ? answers_(text) : Value{});
  }

  Term quoted() {
    const std::size_t end = rest_.find(rest_.front(), 1);
    if (end == std::string_view::npos) fail("a closing quote");
    Term term = constant_term(std::string(rest_.substr(1, end - 1)));
    rest_.remove_prefix(end + 1);
    return term;
  }

  Term number() {
    double value = 0;
    const auto parsed = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (parsed.ec != std::errc()) fail("a smaller number");
    rest_.remove_prefix(parsed.ptr - rest_.data());
    return constant_term(from_number(value));
  }

  Term variable() {
    const std::string name(rest_.begin(), std::ranges::find_if_not(rest_, is_name_letter));
    rest_.remove_prefix(name.size());
    const std::optional<Variable> found = find_variable(name, extras_);
    if (!found) throw UnknownName(name);
    variables_.push_back(found->name);
    return found->read;
  }

  std::string_view rest() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    return rest_;
  }

  bool take(std::string_view token) {
    if (!rest().starts_with(token)) return false;
    const std::string_view after = rest_.substr(token.size());
    if (is_name_letter(token.back()) && !after.empty() && is_name_letter(after.front())) {
      return false;
    }
    rest_ = after;
    return true;
  }

  const Operator* take_any(std::span<const Operator> operators) {
    for (const Operator& op : operators) {
      if (take(op.symbol)) return &op;
    }
    return nullptr;
  }

  void expect(std::string_view token) {
    if (!take(token)) fail(fmt::format("\"{}\"", token));
  }

  [[noreturn]] void fail(std::string_view expected) const {
    throw std::invalid_argument(rest_.empty()
                                    ? fmt::format("expected {} at its end", expected)
                                    : fmt::format("expected {} at \"{}\"", expected, rest_));
  }

  std::string_view rest_;
  std::span<const std::string> extras_;
  const Answers& answers_;
  std::vector<std::string>& variables_;
};

}  // namespace

bool is_truthy(const Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return !text->empty();
  return std::abs(to_number(value)) > 0;
}

Expression::Expression(std::string_view text, std::span<const std::string> extras,
                       const Answers& answers)
    : text_(text) {
  if (text.size() > kLongestText) {
    throw std::invalid_argument(fmt::format("it is longer than {} characters", kLongestText));
  }
  evaluate_ = Parser(text, extras, answers, variables_).whole();
}

Expression::Expression(const Variable& variable)
    : text_(variable.name), variables_{variable.name}, evaluate_(variable.read) {}

bool Expression::mentions(std::string_view variable) const {
  return std::ranges::find(variables_, variable) != variables_.end();
}

}  // namespace partune::search

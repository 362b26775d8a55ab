#include "tuner/invocation/questions.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tuner/invocation/interpreter.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using search::Value;

std::int64_t number_at(const std::string& text, std::size_t start) {
  constexpr int kDecimal = 10;
  constexpr std::int64_t kLargest = 1 << 20;
  return std::clamp<std::int64_t>(std::strtoll(text.c_str() + start, nullptr, kDecimal), 0,
                                  kLargest);
}

// Of a Megatron pipeline layout: "Et*3|(tt|)*29,m|L" has 32.
Value count_stages(const std::string& layout) {
  std::int64_t bars = 0;
  std::int64_t bars_before_group = 0;
  std::int64_t repeatable = 0;  // the bars in what a star would repeat
  for (std::size_t at = 0; at < layout.size(); ++at) {
    const char letter = layout[at];
    if (letter == '(') bars_before_group = bars;
    if (letter == '|') ++bars;
    if (letter == '*') bars += repeatable * (number_at(layout, at + 1) - 1);
    repeatable = letter == ')' ? bars - bars_before_group : letter == '|';
  }
  return bars + 1;
}

// Of a Python list such as "([0]*3+[1]*58)"; null for anything else. With each list in it replaced
// by the sum of its zeros, it is plain arithmetic.
Value count_zeros(const std::string& pattern) try {
  if (!RE2::FullMatch(pattern, R"([\d,+*()\[\] ]*\][\d+*() ]*)")) return {};
  std::string sum;
  bool is_in_list = false;
  for (const char letter : pattern) {
    if (letter == '[' || letter == ']') {
      is_in_list = letter == '[';
      sum += is_in_list ? "(0" : ")";
    } else if (!is_in_list) {
      sum += letter;
    } else if (letter == '0') {
      sum += "+1";
    }
  }
  return search::Expression(sum, {}).evaluate({{}, {}, {}});
} catch (const std::invalid_argument&) {
  return {};
}

// "0:16 2.4B:320" gives 16.
Value batch_unit(const std::string& schedule) {
  std::int64_t unit = 0;
  for (std::size_t at = 0; at < schedule.size(); ++at) {
    if (schedule[at] == ':') unit = std::gcd(unit, number_at(schedule, at + 1));
  }
  return unit;
}

// {5, 17, 0} for "5.17.0rc1".
std::vector<std::int64_t> version_parts(const std::string& version) {
  std::vector<std::int64_t> parts;
  for (const std::string& part : launcher::split(version, '.')) parts.push_back(number_at(part, 0));
  return parts;
}

// "transformers>=5.17"; null if the package is not known to be there.
Value is_installed(const Invocation::Source& source, const std::string& requirement) {
  const std::size_t sign = std::min(requirement.find(">="), requirement.size());
  const auto version = launcher::lookup(interpreter_versions(source.python, source.environment),
                                        requirement.substr(0, sign));
  if (!version) return {};
  return version_parts(*version) >=
         version_parts(requirement.substr(std::min(sign + 2, requirement.size())));
}

bool matches_pattern(const std::string& text, const std::string& pattern) {
  const RE2 compiled(pattern, RE2::Quiet);
  if (!compiled.ok()) throw std::invalid_argument(compiled.error());
  return RE2::PartialMatch(text, compiled);
}

Value first_given(const Invocation& command, const std::string& names, bool are_options,
                  bool takes_auto) {
  for (const std::string& name : launcher::split(names, '|')) {
    if (name == "script" && !command.source().script.empty())
      return command.source().script + "\n" + command.script().text;
    const auto given = are_options ? command.find_option(name) : command.find(name);
    if (!given || (given->value.text == "auto" && !takes_auto)) continue;
    if (!given->value.is_scalar() && given->value.children.empty()) return false;
    if (Value value = typed_value(given->value); !search::is_null(value)) return value;
  }
  return {};
}

Value answer(const Invocation& command, const std::string& whole) {
  static const RE2 with_reader("(?s)(?:(word|installed|option|stages|zeros|batch_unit):)?(.*)",
                               RE2::Latin1);
  std::string reader;
  std::string question;
  RE2::FullMatch(whole, with_reader, &reader, &question);
  if (reader == "word") {
    return std::ranges::any_of(command.source().args, [&](const std::string& word) {
      return matches_pattern(word, "^(?s:" + question + ")$");
    });
  }
  if (reader == "installed") return is_installed(command.source(), question);
  const std::size_t end = std::min({question.find('~'), question.find(":-"), question.size()});
  Value value =
      first_given(command, question.substr(0, end), reader == "option", question[end] == '~');
  const bool is_given = !search::is_null(value);
  if (question[end] == '~')
    return matches_pattern(search::to_text(value), question.substr(end + 1)) && is_given;
  if (!is_given) return end < question.size() ? typed_value(question.substr(end + 2)) : value;
  if (reader == "stages") return count_stages(search::to_text(value));
  if (reader == "zeros") return count_zeros(search::to_text(value));
  if (reader == "batch_unit") return batch_unit(search::to_text(value));
  const auto* word = std::get_if<std::string>(&value);
  const std::optional<bool> truth = word ? to_bool(*word) : std::nullopt;
  return truth ? Value(*truth) : value;
}

}  // namespace

search::Answers answers_of(const Invocation& command) {
  return [&command](const std::string& question) { return answer(command, question); };
}

Value evaluate_formula(const Invocation& command, const std::string& formula,
                       const search::Config& known) try {
  Words extras;
  for (const search::Setting& extra : known.extras()) extras.push_back(extra.name);
  return search::Expression(formula, extras, answers_of(command)).evaluate({known, {}, {}});
} catch (const std::invalid_argument& error) {
  throw InputError(
      fmt::format("the preset's formula \"{}\" cannot be used: {}", formula, error.what()));
}

Value typed_value(const std::string& word) {
  if (const std::optional<double> number = parse_number(word)) {
    const bool is_whole = *number == std::floor(*number) && std::abs(*number) < 1e15;
    return is_whole ? Value(static_cast<std::int64_t>(*number)) : Value(*number);
  }
  const std::string lower = to_lower(word);
  if (lower == "true" || lower == "false") return lower == "true";
  return lower == "null" || word == "None" ? Value{} : Value(word);
}

Value typed_value(const Node& value) { return typed_value(to_word(value)); }

}  // namespace partune::tuner

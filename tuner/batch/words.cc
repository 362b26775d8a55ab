#include "tuner/batch/words.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <utility>

namespace partune::tuner {
namespace {

bool is_among(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

std::vector<std::string> split_words(const Field& field) {
  const std::string text = field.text();
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  const auto word = [&]() -> std::string& {
    return std::exchange(in_word, true) ? words.back() : words.emplace_back();
  };
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    const bool escapes = letter == '\\' && at + 1 < text.size() &&
                         (quote == 0 || (quote == '"' && is_among(text[at + 1], "\"\\$`\n")));
    if (escapes) {
      // YAML folds the line break after a backslash into a space.
      const char next = text[++at];
      if (next != '\n' && (next != ' ' || in_word)) word() += next;
    } else if (quote != 0 ? letter == quote : is_among(letter, "'\"")) {
      quote = quote != 0 ? '\0' : letter;
      word();
    } else if (is_among(letter, quote == 0 ? "|&;<>$`" : quote == '"' ? "$`" : "")) {
      field.fail(
          fmt::format("has a {}, but no shell reads it; write the value out, put it in single "
                      "quotes if it is meant as text, or use a script",
                      letter));
    } else if (quote == 0 && is_among(letter, " \t\r\n")) {
      in_word = false;
    } else {
      word() += letter;
    }
  }
  if (quote != 0) field.fail(fmt::format("has a {} that is never closed", quote));
  return words;
}

}  // namespace

std::vector<std::string> read_words(const Field& field) {
  return field.node().is_text() ? split_words(field) : field.texts();
}

std::string fill_placeholders(const std::string& text,
                              const std::function<std::string(const std::string&)>& value_of) {
  static const RE2 kNext(R"((?s)(.*?)\{\{([\w.-]+)\}\})", RE2::Latin1);
  re2::StringPiece rest(text);
  std::string filled;
  std::string before;
  std::string key;
  while (RE2::Consume(&rest, kNext, &before, &key)) filled += before + value_of(key);
  return filled.append(rest.data(), rest.size());
}

}  // namespace partune::tuner

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "tuner/text/document_builder.h"
#include "tuner/text/encoding.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using Kind = Node::Kind;

bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) ||
         std::string_view("_+-.$").find(letter) != std::string_view::npos;
}

class JsonReader {
 public:
  JsonReader(std::string_view text, DocumentBuilder& builder)
      : size_(text.size()), rest_(text), builder_(builder) {}

  void read() {
    skip_blanks();
    if (rest_.empty()) builder_.fail(1, "the file is empty");
    value();
    skip_blanks();
    if (!rest_.empty()) expected("the end of the file");
  }

 private:
  std::uint32_t offset() const { return size_ - rest_.size(); }

  // Up to here.
  Node spelt_from(std::uint32_t start, Node node) const {
    node.span = {.value_at = start, .end = offset()};
    return node;
  }

  void value() {
    if (take("{")) {
      container(Kind::kObject, "}");
    } else if (take("[")) {
      container(Kind::kList, "]");
    } else {
      const std::uint32_t start = offset();
      builder_.add(spelt_from(start, at_quote() ? quoted() : literal()));
    }
  }

  void container(Kind kind, std::string_view closer) {
    const int first_line = line_;
    builder_.open({.kind = kind, .line = line_, .span = {.value_at = offset() - 1}});
    for (bool separated = true; !take(closer); separated = take(",")) {
      if (rest_.empty()) {
        builder_.fail(
            line_, fmt::format("the file ends without the \"{}\" that would close line {}", closer,
                               first_line));
      }
      if (!separated) expected(fmt::format("a comma or \"{}\"", closer));
      if (kind == Kind::kObject) key();
      value();
    }
    builder_.close(offset());
  }

  void key() {
    if (!at_quote() && !is_word_letter(rest_.front())) expected("a key in quotes");
    const std::uint32_t start = offset();
    Node name = spelt_from(
        start, at_quote() ? quoted() : Node{.kind = Kind::kText, .text = word(), .line = line_});
    if (!take(":")) expected(fmt::format("a colon after \"{}\"", name.text));
    builder_.add(std::move(name));
  }

  Node literal() {
    const std::string_view start = rest_;
    const std::string spelt = word();
    const std::string lower = to_lower(spelt);
    if (lower == "true" || lower == "false")
      return {.kind = Kind::kBool, .text = lower, .line = line_};
    if (lower == "null" || lower == "none") return {.line = line_};
    // Python reads and writes the last three.
    if (is_json_number(spelt) || spelt == "NaN" || spelt == "Infinity" || spelt == "-Infinity") {
      return {.kind = Kind::kNumber, .text = spelt, .line = line_};
    }
    rest_ = start;
    expected(parse_number(spelt) ? "a number such as 7 or 0.5" : "a value (text needs quotes)");
  }

  std::string word() {
    std::string letters(rest_.begin(), std::ranges::find_if_not(rest_, is_word_letter));
    rest_.remove_prefix(letters.size());
    return letters;
  }

  bool at_quote() const { return rest_.starts_with('"') || rest_.starts_with('\''); }

  Node quoted() {
    const char quote = next_in_text();
    Node node{.kind = Kind::kText, .line = line_};
    while (true) {
      if (rest_.starts_with("\\u")) {
        const std::optional<std::string> letters = from_utf16(code_units());
        if (!letters) builder_.fail(line_, "a \\u escape is only half of a surrogate pair");
        node.text += *letters;
        continue;
      }
      const char letter = next_in_text();
      if (letter == quote) return node;
      node.text += letter == '\\' ? escaped(next_in_text()) : letter;
    }
  }

  char next_in_text() {
    if (rest_.empty() || rest_.front() == '\n') builder_.fail(line_, "a closing quote is missing");
    const char letter = rest_.front();
    rest_.remove_prefix(1);
    return letter;
  }

  char escaped(char letter) const {
    constexpr std::string_view kWritten = "\"'\\/bfnrt";
    constexpr std::string_view kMeant = "\"'\\/\b\f\n\r\t";
    const std::size_t at = kWritten.find(letter);
    if (at == std::string_view::npos) {
      builder_.fail(line_,
                    fmt::format("\\{} is not an escape; write \\\\ for a backslash", letter));
    }
    return kMeant[at];
  }

  std::u16string code_units() {
    std::u16string units;
    while (rest_.starts_with("\\u")) {
      const std::string_view digits = rest_.substr(2, 4);
      unsigned unit = 0;
      if (std::from_chars(digits.begin(), digits.end(), unit, 16).ptr - digits.begin() != 4) {
        builder_.fail(line_, "\\u needs four hexadecimal digits; write \\\\ for a backslash");
      }
      units += static_cast<char16_t>(unit);
      rest_.remove_prefix(6);
    }
    return units;
  }

  bool take(std::string_view token) {
    skip_blanks();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void skip_blanks() {
    while (const std::size_t length = blank_length()) {
      line_ += std::ranges::count(rest_.substr(0, length), '\n');
      rest_.remove_prefix(length);
    }
  }

  // Of the space or comment that starts here.
  std::size_t blank_length() const {
    for (const std::string_view space : {" ", "\n", "\t", "\u00a0", "\u3000"}) {
      if (rest_.starts_with(space)) return space.size();
    }
    if (rest_.starts_with("//") || rest_.starts_with('#')) {
      return std::min(rest_.find('\n'), rest_.size());
    }
    if (!rest_.starts_with("/*")) return 0;
    const std::size_t end = rest_.find("*/", 2);
    if (end == std::string_view::npos) builder_.fail(line_, "this comment has no closing */");
    return end + 2;
  }

  [[noreturn]] void expected(std::string_view what) const {
    for (const std::string_view mark : {"“", "”", "‘", "’", "，", "："}) {
      if (!rest_.starts_with(mark)) continue;
      builder_.fail(line_, fmt::format("{} is a typographic mark; use plain quotes (\"), commas "
                                       "and colons",
                                       mark));
    }
    constexpr std::size_t kLongestExcerpt = 40;
    const std::string_view found = rest_.substr(0, std::min(rest_.find('\n'), kLongestExcerpt));
    builder_.fail(line_, fmt::format("expected {}, but found {}", what,
                                     rest_.empty() ? "the end of the file" : found));
  }

  std::size_t size_;
  std::string_view rest_;
  DocumentBuilder& builder_;
  int line_ = 1;
};

}  // namespace

bool is_json_number(std::string_view text) {
  const auto take_one_of = [&](std::string_view letters) {
    const bool found = !text.empty() && letters.find(text.front()) != std::string_view::npos;
    if (found) text.remove_prefix(1);
    return found;
  };
  const auto take_digits = [&] {
    bool any = false;
    while (take_one_of("0123456789")) any = true;
    return any;
  };
  take_one_of("-");
  if (!take_one_of("0") && !take_digits()) return false;
  if (take_one_of(".") && !take_digits()) return false;
  if (!take_one_of("eE")) return text.empty();
  take_one_of("+-");
  return take_digits() && text.empty();
}

void read_json(std::string_view text, DocumentBuilder& builder) {
  JsonReader(text, builder).read();
}

}  // namespace partune::tuner

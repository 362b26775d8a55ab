#include "tuner/invocation/line.h"

#include <re2/re2.h>

#include <algorithm>

#include "launcher/confine/job_sight.h"
#include "tuner/invocation/names.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

bool is_assignment(const std::string& word) {
  static const RE2 assignment(R"([-+]*[\w.][\w.-]*=)", RE2::Latin1);
  re2::StringPiece start(word);
  return RE2::Consume(&start, assignment);
}

// Hydra's model/net=resnet and ~model.ema. Right after a flag, such a word is more likely a path.
bool is_hydras_word(const std::string& word) {
  static const RE2 choice(R"(\+*\w[\w./@-]*=[^/]*|~\w[\w./@-]*(=.*)?)");
  return RE2::FullMatch(word, choice);
}

// Where the pairs of KEY VALUE begin that close the line, as yacs takes them.
std::size_t start_of_pairs(const Words& words) {
  static const RE2 in_capitals(R"([A-Z]([A-Z_0-9.]{3,}|\.[A-Z]))");
  static const RE2 dotted(R"([A-Za-z_]\w*(\.[A-Za-z_]\w*)+)");
  std::size_t start = words.size();
  for (; start >= 2 && !is_flag(words[start - 1]) && !is_assignment(words[start - 1]); start -= 2) {
    const std::string& key = words[start - 2];
    const bool is_dotted = RE2::FullMatch(key, dotted) && !has_document_extension(key);
    const bool has_capitals = RE2::FullMatch(key, in_capitals);
    const std::string& before = words[start > 2 ? start - 3 : 0];
    const bool may_be_value = is_flag(before) && !is_assignment(before) && before != "--opts";
    if (!(may_be_value ? is_dotted && has_capitals : is_dotted || has_capitals) ||
        launcher::job_sees(key))
      break;
  }
  return start;
}

}  // namespace

std::size_t LineEntry::value_at() const {
  return form != Form::kLoneWord && words.front().size() > name.size() ? name.size() + 1 : 0;
}

std::vector<LineEntry> split_line(const Words& words) {
  using Form = LineEntry::Form;
  const std::size_t pairs_at = start_of_pairs(words);
  std::vector<LineEntry> entries;
  for (std::size_t at = 0; at < words.size(); ++at) {
    const std::string& word = words[at];
    LineEntry entry{
        is_flag(word) ? Form::kFlag : Form::kOverride, word.substr(0, word.find('=')), {word}};
    if (at >= pairs_at) {
      entry.value = value_of_word(entry.words.emplace_back(words[++at]));
    } else if (is_assignment(word) || is_hydras_word(word)) {
      if (!word.starts_with('~')) entry.value = value_of_word(word.substr(entry.value_at()));
    } else if (is_flag(word) && word != "--" && word == entry.name) {
      Node operands{.kind = Node::Kind::kList};
      const auto is_operand = [&](const std::string& next) {
        return !is_flag(next) && !is_assignment(next) &&
               (operands.children.empty() || !is_hydras_word(next));
      };
      while (at + 1 < pairs_at && is_operand(words[at + 1]))
        operands.children.push_back(value_of_word(entry.words.emplace_back(words[++at])));
      entry.value = operands.children.size() > 1 ? std::move(operands)
                    : operands.children.empty()  ? Node::from_value(true)
                                                 : operands.children.front();
    } else {
      entry = {.words = {word}, .value = Node::from_value(word)};
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

// A script may take for something else all that follows "--", the overrides that close its line,
// or tyro's word name:choice. The flag before the last two may own them, as --opts does.
std::size_t place_for_new_flag(std::span<const LineEntry> entries) {
  static const RE2 subcommand(R"([a-z][\w.-]*:[a-z][a-z_-]*)");
  const auto closes = [](const LineEntry& entry) {
    return !entry.words.empty() &&
           (entry.words.front() == "--" || RE2::FullMatch(entry.words.back(), subcommand));
  };
  const std::size_t end = std::ranges::find_if(entries, closes) - entries.begin();
  std::size_t place = end;
  while (place > 0 && entries[place - 1].form == LineEntry::Form::kOverride) --place;
  if (place == end || place == 0 || entries[place - 1].form != LineEntry::Form::kFlag) return place;
  return entries[place - 1].name == "-o" ? end : place - 1;  // Paddle's takes one word
}

Node value_of_word(const std::string& word) try {
  return word.starts_with('{') ? parse_document(word, Syntax::kYaml, "an argument").root
                               : Node::from_value(word);
} catch (const InputError&) {
  return Node::from_value(word);  // a template, such as {step}.pt
}

std::string to_word(const Node& value) {
  if (value.is_null()) return "None";
  if (value.kind == Node::Kind::kBool) return search::to_text(value.text == "true");
  return value.is_scalar() ? value.text : to_compact_json(value);
}

Words to_words(const Node& value) {
  if (!value.is_list()) return {to_word(value)};
  Words words;
  for (const Node& item : value.children) words.push_back(to_word(item));
  return words;
}

std::string to_word_like(const std::string& old_word, const Node& value) {
  constexpr std::string_view kOpposites[] = {"true", "false", "TRUE", "FALSE", "yes",
                                             "no",   "on",    "off",  "1",     "0"};
  if (value.kind == Node::Kind::kNumber && parse_number(old_word) == parse_number(value.text))
    return old_word;
  const std::optional<bool> was_on = to_bool(old_word);
  if (value.kind != Node::Kind::kBool || !was_on) return to_word(value);
  if (was_on == is_truthy(value)) return old_word;
  const auto* old = std::ranges::find(kOpposites, old_word);
  return old == std::end(kOpposites) ? to_word(value) : std::string(old[*was_on ? 1 : -1]);
}

bool is_truthy(const Node& value) {
  if (!value.is_scalar()) return !value.children.empty();
  return !value.text.empty() && to_bool(value.text) != false;
}

}  // namespace partune::tuner

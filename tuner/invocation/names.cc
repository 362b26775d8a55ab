#include "tuner/invocation/names.h"

#include <fnmatch.h>
#include <re2/re2.h>

#include <algorithm>

#include "tuner/text/builtin.h"
#include "tuner/text/document.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

std::string_view undashed(std::string_view name) {
  return name.substr(std::min(name.find_first_not_of("-+~"), name.size()));
}

char unified(char letter) { return letter == '-' ? '_' : letter; }

std::string with_underscores(std::string_view name) {
  std::string text(name);
  std::ranges::transform(text, text.begin(), unified);
  return text;
}

}  // namespace

bool is_flag(std::string_view word) {
  return word.size() > 1 && word.starts_with('-') && !parse_number(word);
}

std::string without_dashes(std::string_view name) { return std::string(undashed(name)); }

bool same_option(std::string_view name, std::string_view other) {
  return std::ranges::equal(undashed(name), undashed(other), {}, unified, unified);
}

std::string plain_name(std::string_view spelt) {
  constexpr const char* kTable = "abbreviations.yaml";
  static const Node table =
      parse_document(std::string(builtin_file(kTable)), Syntax::kYaml, kTable).root;
  std::string name = with_underscores(undashed(spelt));
  if (!spelt.starts_with("--")) return name;
  const auto row = std::ranges::find_if(table.children, [&](const Node& each) {
    return name.size() >= each.text.size() && each.key.starts_with(name);
  });
  return row == table.children.end() ? name : row->key;
}

bool names_option(std::string_view spelt, std::string_view option) {
  return same_option(spelt, option) ||
         (spelt.starts_with("--") && same_option(plain_name(spelt), option));
}

bool key_matches(std::string_view key, std::string_view pattern) {
  key = undashed(key);
  const auto part_count = std::ranges::count(pattern, '.');
  while (std::ranges::count(key, '.') > part_count) key.remove_prefix(key.find('.') + 1);
  if (pattern.find('*') == std::string_view::npos) return same_option(key, pattern);
  return fnmatch(with_underscores(undashed(pattern)).c_str(), with_underscores(key).c_str(), 0) ==
         0;
}

std::string option_pattern(std::string_view name) {
  std::string pattern = RE2::QuoteMeta(std::string(name));
  RE2::GlobalReplace(&pattern, R"(\\-|_)", "[-_]");
  return pattern;
}

}  // namespace partune::tuner

#include "tuner/command/script_args.h"

#include <re2/re2.h>

#include <algorithm>

#include "tuner/text/builtin.h"
#include "tuner/text/document.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

std::string_view undashed(std::string_view name) {
  return name.substr(std::min(name.find_first_not_of("-+"), name.size()));
}

bool is_flag_named(std::string_view word, std::string_view name) {
  return is_flag(word) && names_option(word.substr(0, word.find('=')), name);
}

// By the whole of its key, or by the last part.
bool gives_value_to(std::string_view word, std::string_view name) {
  const std::string_view key = word.substr(0, word.find('='));
  if (!is_flag(word) && key.size() == word.size()) return false;
  return names_option(key, name) || same_option(key.substr(key.rfind('.') + 1), name);
}

// A script may take all that follows "--", or the pairs of KEY VALUE at the end, for something
// else.
Words::iterator place_for_new_flag(Words& words) {
  const auto dashes = std::ranges::find(words, "--");
  const auto last_flag = std::find_if(std::reverse_iterator(dashes), words.rend(), is_flag);
  if (dashes != words.end() || last_flag == words.rend()) return dashes;
  const auto is_key = [](const std::string& word) {
    static const RE2 key(R"([A-Z_]+(\.[A-Z_0-9]+)+|[a-z_]+(\.[a-z_0-9]+)+)");
    return RE2::FullMatch(word, key) && !has_document_extension(word);
  };
  const bool ends_in_pair = words.end() - last_flag.base() >= 2 && is_key(words.end()[-2]);
  return ends_in_pair ? last_flag.base() - 1 : words.end();
}

}  // namespace

bool is_flag(std::string_view word) {
  return word.size() > 1 && word.starts_with('-') && !parse_number(word);
}

bool overrides(std::string_view word, std::string_view key) {
  const std::size_t equals = word.find('=');
  return !is_flag(word) && equals != std::string::npos && same_option(word.substr(0, equals), key);
}

bool has_override(const Words& words, std::string_view key) {
  return std::ranges::any_of(words, [&](const std::string& word) {
    const std::string section = without_dashes(word.substr(0, word.find('='))) + ".";
    return overrides(word, key) || (word.ends_with("=null") && key.starts_with(section));
  });
}

bool same_option(std::string_view name, std::string_view other) {
  const auto unified = [](char letter) { return letter == '-' ? '_' : letter; };
  return std::ranges::equal(undashed(name), undashed(other), {}, unified, unified);
}

std::string without_dashes(std::string_view name) { return std::string(undashed(name)); }

std::string spelt_out(std::string_view name) {
  constexpr const char* kTable = "abbreviations.yaml";
  static const Node table =
      parse_document(std::string(builtin_file(kTable)), Syntax::kYaml, kTable).root;
  if (!name.starts_with("--")) return std::string(name);
  const std::size_t length = undashed(name).size();
  for (const Node& row : table.children) {
    if (length >= row.text.size() && length < row.key.size() &&
        same_option(name, std::string_view(row.key).substr(0, length)))
      return "--" + row.key;
  }
  return std::string(name);
}

bool names_option(std::string_view spelt, std::string_view option) {
  const std::size_t length = undashed(spelt).size();
  if (!same_option(spelt, undashed(option).substr(0, length))) return false;
  return length == undashed(option).size() || same_option(spelt_out(spelt), option);
}

std::string option_pattern(std::string_view name) {
  std::string pattern = RE2::QuoteMeta(std::string(name));
  RE2::GlobalReplace(&pattern, R"(\\-|_)", "[-_]");
  return pattern;
}

std::vector<ValuePlace> find_values(const Words& words, std::string_view name) {
  std::vector<ValuePlace> places;
  for (std::size_t index = 0; index < words.size(); ++index) {
    const std::string& word = words[index];
    if (!gives_value_to(word, name)) continue;
    if (const std::size_t equals = word.find('='); equals != std::string::npos) {
      places.push_back({index, equals + 1});
    } else if (index + 1 < words.size() && !is_flag(words[index + 1])) {
      places.push_back({++index, 0});
    }
  }
  return places;
}

bool has_flag(const Words& words, std::string_view name) {
  return std::ranges::any_of(words, [&](const auto& word) { return is_flag_named(word, name); });
}

void remove_flag(Words& words, std::string_view name, Operands operands) {
  for (auto word = words.begin(); word != words.end();) {
    if (!is_flag_named(*word, name)) {
      ++word;
      continue;
    }
    auto end = word + 1;
    if (word->find('=') == std::string::npos && operands != Operands::kNone) {
      end = std::find_if(end, words.end(), is_flag);
      if (operands == Operands::kOne && end - word > 2) end = word + 2;
    }
    word = words.erase(word, end);
  }
}

void set_flag(Words& words, std::string_view name, const Words& values, Operands operands) {
  const auto is_it = [&](const std::string& word) { return is_flag_named(word, name); };
  const auto is_joined = [](const std::string& word) {
    return word.find('=') != std::string::npos;
  };
  const auto last = std::find_if(words.rbegin(), words.rend(), is_it);
  const bool is_given = last != words.rend();
  const auto at = is_given ? last.base() - 1 : place_for_new_flag(words);
  Words setting{is_given ? at->substr(0, at->find('=')) : std::string(name)};
  Words flags;
  std::ranges::copy_if(words, std::back_inserter(flags), is_flag);
  const bool joins =
      is_given ? is_joined(*at) : !flags.empty() && std::ranges::all_of(flags, is_joined);
  if (joins && values.size() == 1) {
    setting.front() += "=" + values.front();
  } else {
    setting.insert(setting.end(), values.begin(), values.end());
  }
  Words after(at, words.end());
  words.erase(at, words.end());
  for (Words* part : {&words, &after}) remove_flag(*part, name, operands);
  for (const Words* part : {&setting, &after})
    words.insert(words.end(), part->begin(), part->end());
}

}  // namespace partune::tuner

// The one place that splits a script's arguments into settings, and spells values as words.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tuner/text/document.h"

namespace partune::tuner {

using Words = std::vector<std::string>;

struct LineEntry {
  enum class Form {
    kLoneWord,
    kFlag,  // with all the words that follow it, of which only the script knows how many it takes
    kOverride,  // a.b=1, Hydra's ~a.b, or one of the pairs A.B 1 that close a line
  };

  const Node& first_value() const { return value.is_list() ? value.children.front() : value; }
  std::size_t value_at() const;  // in its first word; 0 unless it has an "="

  Form form = Form::kLoneWord;
  std::string name;  // as it is spelt
  Words words;
  Node value;  // true for a bare flag, a list for several words, an object for JSON
};

// Together, the entries have all the words in their order.
std::vector<LineEntry> split_line(const Words& words);

// Before the entry with this index, a new flag is still the script's.
std::size_t place_for_new_flag(std::span<const LineEntry> entries);

// The object that a word holds, as in --fsdp_config '{"version": 2}'; otherwise the word as text.
Node value_of_word(const std::string& word);

// As Python prints it: True, None, 4. An object is written as JSON.
std::string to_word(const Node& value);
Words to_words(const Node& value);  // a word per item of a list

// The word for a value in the manner of the one that it replaces: "no" after "yes". That very word
// if it means the same.
std::string to_word_like(const std::string& old_word, const Node& value);

bool is_truthy(const Node& value);

}  // namespace partune::tuner

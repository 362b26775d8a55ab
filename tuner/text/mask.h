// Takes withheld values out of a text, and puts them back.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace partune::tuner {

// What stands for a value in a stored text: "<withheld $NAME>". A plain $NAME would not do, since
// commands and argument files have those of their own.
std::string reference_to(std::string_view name);

struct TextPiece {
  std::string text;
  bool is_name = false;  // of a reference
};
std::vector<TextPiece> split_at_references(std::string_view text);
std::vector<std::string> referenced_names(std::string_view text);

// A reference without a value stays.
std::string with_values(std::string_view text, const std::map<std::string, std::string>& values);

// For people: each reference becomes $NAME.
std::string with_names(std::string_view text);

// The value under its name, and the other spellings that it has inside JSON, a URL or quotes, under
// names such as NAME_AS_JSON.
std::map<std::string, std::string> spellings_of(const std::string& name, const std::string& value);

// The variable of which `name` would be a spelling; `name` itself if it is none.
std::string spelt_variable(const std::string& name);

class Mask {
 public:
  // With all its spellings. A value keeps the first name that it was given.
  void add(const std::string& name, const std::string& value);

  // With a reference for each value. Where values overlap, the longest counts.
  std::string hide(std::string_view text) const;

  const std::map<std::string, std::string>& values() const { return values_; }

 private:
  std::map<std::string, std::string> values_;
  std::vector<std::pair<std::string, std::string>> longest_first_;  // value and name
};

// From now on, masked() uses this mask, and so do all our messages and the launcher's. Call it
// before any thread starts.
void mask_messages(Mask mask);
std::string masked(std::string_view text);  // with $NAME for each value

}  // namespace partune::tuner

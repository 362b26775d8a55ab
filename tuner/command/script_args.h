// Options among a script's arguments. A flag matches whether it is written with hyphens or with
// underscores, whether its value follows a space or "=", and by the abbreviations that
// configs/abbreviations.yaml lists.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace partune::tuner {

using Words = std::vector<std::string>;

// Where an option's value lies: in words[index], from `offset` on.
struct ValuePlace {
  std::size_t index;
  std::size_t offset;
};

bool is_flag(std::string_view word);  // a negative number is a value

// Whether the word is KEY=value, with or without Hydra's pluses.
bool overrides(std::string_view word, std::string_view key);

// Whether a word overrides the key, or sets a section that holds it to null.
bool has_override(const Words& words, std::string_view key);

// Whether two names are one, leading dashes or pluses and the choice of hyphen or underscore aside.
bool same_option(std::string_view name, std::string_view other);

std::string without_dashes(std::string_view name);  // or Hydra's pluses

// "--push_to_hub" for the flag "--push_to". Any other name comes back as it is.
std::string spelt_out(std::string_view name);

// Whether a flag or key of the user's stands for the option, in full or abbreviated.
bool names_option(std::string_view spelt, std::string_view option);

// An RE2 pattern for the name, in which hyphens and underscores match each other.
std::string option_pattern(std::string_view name);

// For the name output_dir, also finds "--train.output_dir X" and "-o Engine.output_dir=X".
std::vector<ValuePlace> find_values(const Words& words, std::string_view name);

bool has_flag(const Words& words, std::string_view name);

enum class Operands { kNone, kOne, kMany };
void remove_flag(Words& words, std::string_view name, Operands operands);

// Gives it these values where it last stands and as it is spelt there, or else adds it.
void set_flag(Words& words, std::string_view name, const Words& values, Operands operands);

}  // namespace partune::tuner

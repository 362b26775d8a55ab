// The names of options. Hyphens equal underscores, and a flag also goes by the abbreviations that
// configs/abbreviations.yaml lists.
#pragma once

#include <string>
#include <string_view>

namespace partune::tuner {

bool is_flag(std::string_view word);  // a negative number is a value

std::string without_dashes(std::string_view name);  // or Hydra's signs
bool same_option(std::string_view name, std::string_view other);

// One spelling for all: "push_to_hub" for "--push-to" and for "+push_to_hub".
std::string plain_name(std::string_view spelt);

// Whether a flag or key of the user's stands for the option, in full or abbreviated.
bool names_option(std::string_view spelt, std::string_view option);

// Whether the key is the pattern or ends in it after a dot. A * stands for any letters of one part.
bool key_matches(std::string_view key, std::string_view pattern);

std::string option_pattern(std::string_view name);  // for RE2

}  // namespace partune::tuner

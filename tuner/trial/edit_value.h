// What one run_cmd edit writes for one candidate.
#pragma once

#include <optional>
#include <string>

#include "tuner/spec/run_cmd.h"
#include "tuner/trial/script_args.h"

namespace partune::tuner {

// Nothing if the edit does not apply. Throws InputError if its map lacks the value.
std::optional<Node> edit_value(const Edit& edit, const search::Scope& scope);

// Whether the edit's effect depends on that dimension itself, not merely on a derived figure.
bool carries(const Edit& edit, const std::string& dimension);

// As Python prints it: True, None, 4. An object is written as JSON.
std::string to_word(const Node& value);
Words to_words(const Node& value);  // a word per item of a list

bool is_truthy(const Node& value);

}  // namespace partune::tuner

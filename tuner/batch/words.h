// Commands in a batch file.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tuner/spec/field.h"

namespace partune::tuner {

// A list as it is, or one text split at spaces, with a shell's quotes and backslashes. Throws
// InputError for what only a shell could do.
std::vector<std::string> read_words(const Field& field);

// Replaces each {{key}} with what `value_of` gives for the key. Other braces stay.
std::string fill_placeholders(const std::string& text,
                              const std::function<std::string(const std::string&)>& value_of);

}  // namespace partune::tuner

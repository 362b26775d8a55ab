// Files of settings that cannot be edited, and are read only roughly: INI, gin, Python, and flags.
#pragma once

#include <string_view>

#include "tuner/text/document.h"

namespace partune::tuner {

// The lines "key = value" and "key: value", by their dotted keys. With `only_literals`, a value
// counts only if it is a text in quotes or True, as code needs.
Node settings_in_text(std::string_view text, bool only_literals);

}  // namespace partune::tuner

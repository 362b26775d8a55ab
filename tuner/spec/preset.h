// Presets: the part of a tuner file that is the same for everybody who uses one framework.
#pragma once

#include <string>
#include <vector>

#include "tuner/spec/field.h"

namespace partune::tuner {

std::vector<std::string> preset_names();

// The built-in preset that the field names, or the file at its path. Throws InputError.
Node load_preset(const Field& framework);

// The user's keys laid over the preset's.
Node apply_preset(Node preset, const Node& user);

}  // namespace partune::tuner

// configs/knobs.yaml.
#pragma once

#include <string>
#include <string_view>

#include "search/strategy/training.h"
#include "tuner/text/document.h"

namespace partune::tuner {

const Node& knob_table();

// "loader.num_workers" for "--Loader.num-workers".
std::string as_in_knob_table(std::string_view name);

// For such a name and a pattern of the table. It may start with no_, as in no_pin_memory.
bool fits_meaning(const std::string& name, const Node& pattern);
bool is_negated(const std::string& name);

// All for any spelling. The first two kinds count among those that may be knobs.
bool takes_overrides(const std::string& name);
bool names_length(const std::string& name);
bool may_be_knob(const std::string& name, const search::Origins& origins = {});

// Whether trials may change a setting for its value alone.
bool may_be_guessed(const std::string& name);

// The name that its value goes by, unless only one of its flags has a usual name.
std::string name_of(const search::DeclaredOption& option);

// Whether the source's name may stand for a setting, as `rows` does for "--loader.rows".
bool is_origin(const std::string& origin, const std::string& name);

}  // namespace partune::tuner

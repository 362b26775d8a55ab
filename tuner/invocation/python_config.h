// Settings that are written as Python assignments. They are read, and never run.
#pragma once

#include <string>
#include <vector>

#include "tuner/invocation/invocation.h"

namespace partune::tuner {

// Those of the Python files that the line names, over their `_base_` files, as mmengine merges
// them. They are overrides that must follow `flag`, and there are none if the line has no place for
// such.
std::vector<GivenSetting> settings_of_python_config(const Invocation& command,
                                                    const std::string& flag);

// The variables of a script that has no parser and runs other code over them, as nanoGPT does, with
// the values of the Python files that the line names. They are overrides spelt --name=value.
std::vector<GivenSetting> settings_of_script_variables(const Invocation& command);

}  // namespace partune::tuner

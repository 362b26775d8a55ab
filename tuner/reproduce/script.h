// A recorded trial as a POSIX shell script.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tuner/reproduce/recipe.h"

namespace partune::tuner {

struct ScriptPlan {
  std::filesystem::path working_dir;
  std::vector<std::string> launcher_words;
  bool may_overwrite = false;  // a used output directory
};

// It needs only partune, for its launcher, and the training code: the argument files are in it.
std::string render_script(const Recipe& recipe, const ScriptPlan& plan);

}  // namespace partune::tuner

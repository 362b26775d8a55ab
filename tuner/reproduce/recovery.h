// Gets the values that a sweep withheld again.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tuner/command/confinement.h"
#include "tuner/reproduce/recipe.h"

namespace partune::tuner {

struct Recovery {
  std::filesystem::path working_dir;
  bool keeps_environment = false;  // a variable that is set now wins even if its value is another
  Confinement* confinement = nullptr;  // for the script, whose view it then holds
  std::filesystem::path views;
};

// Puts the values into the recipe, from our environment or by running the recorded script up to its
// launcher, which it also does for the files that the script writes, and keeps them out of all
// further messages. Returns the drift: a line for each that is not as it was. Throws InputError if
// one that the job needs is not to be had.
std::vector<std::string> recover_withheld(Recipe& recipe, const Recovery& recovery);

// The drift for a dry run, which runs no script.
std::vector<std::string> preview_withheld(const Recipe& recipe, const Recovery& recovery);

// The values in the launch's argument files, without running a script. Throws InputError.
storage::Facts values_for_files(const Recipe& recipe, const storage::Launch& launch,
                                const Recovery& recovery);

// The variables and references that the job cannot do without.
std::vector<std::string> needed_names(const Recipe& recipe);

}  // namespace partune::tuner

// Gets the values that a sweep withheld again.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tuner/command/confinement.h"
#include "tuner/record/withheld.h"
#include "tuner/reproduce/recipe.h"

namespace partune::tuner {

struct Recovery {
  std::filesystem::path working_dir;
  bool keeps_environment = false;  // a variable that is set now wins even if its value is another
  Confinement* confinement = nullptr;  // for the script, whose view it then holds
  std::filesystem::path views;
};

struct Recovered {
  std::vector<std::string> drift;  // a line for each value that is not as it was
  std::optional<JobOrigin> today;  // if the script ran
  Words own_args;                  // as it started the job for the sweep
};

// Puts the values into the recipe, and keeps them out of all further messages. They come from our
// environment, or by running the recorded script up to its launcher, which it also does if that
// writes files. Throws InputError if one that the job needs is not to be had.
Recovered recover_withheld(Recipe& recipe, const Recovery& recovery);

// The drift for a dry run, which runs no script.
std::vector<std::string> preview_withheld(const Recipe& recipe, const Recovery& recovery);

// What the user typed for the sweep, with its values, to run in our environment. Throws InputError.
launcher::Call typed_command(const Recipe& recipe, const Recovery& recovery);

// The values in the launch's argument files, without running a script. Throws InputError.
storage::Facts values_for_files(const Recipe& recipe, const storage::Launch& launch,
                                const Recovery& recovery);

// The variables and references that the job cannot do without.
std::vector<std::string> needed_names(const Recipe& recipe);

}  // namespace partune::tuner

// Edits of a shell script that might change one setting of its job. They are read from its text, so
// only a run can tell whether one does.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "tuner/apply/job_settings.h"

namespace partune::tuner {

// A script, a file that it reads, or the line that the user typed, which has no path.
struct ShellSource {
  std::filesystem::path path;
  std::string text;
};

struct Splice {
  std::size_t source = 0;
  std::size_t at = 0;
  std::size_t end = 0;
  std::string text;
  auto operator<=>(const Splice&) const = default;
};

// From the least intrusive to the most. One of the first kind may settle other settings too, which
// the script works out from it.
enum class Intrusion {
  kNewValue,      // MICRO=2 becomes MICRO=4
  kAddOrRemove,   // a flag or a key
  kFixedInPlace,  // a value takes the place of an expression, or of an inherited variable
};

// The likeliest first. The first source is the typed line.
std::vector<Splice> propose_splices(std::span<const ShellSource> sources, const std::string& id,
                                    const JobSettings& today, const JobSettings& wanted,
                                    Intrusion intrusion);

}  // namespace partune::tuner

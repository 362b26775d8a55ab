// Finds the edits of a shell script that make it start the winner, by trying them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tuner/apply/proposals.h"
#include "tuner/apply/script_run.h"

namespace partune::tuner {

struct ScriptGoal {
  std::vector<ShellSource> sources;  // as sources_of() gives them
  FilePatch documents;               // the edits of argument files, which are settled
  JobSettings today;
  JobSettings wanted;
  Words output_options;
  std::string training_code;
};

struct PatchedScript {
  FilePatch patch;       // with the documents
  std::string new_line;  // to type from now on; empty if the old one will do
  Words side_effects;    // such as an output folder that is named after a changed variable
};

// The typed line, and those of the files that the run has read which are the project's own text.
std::vector<ShellSource> sources_of(const ScriptRun& run);

// The result has been run, and has started the wanted job. Throws std::runtime_error if no edits
// that were tried do so.
PatchedScript patch_script(const TypedScript& script, const ScriptGoal& goal);

}  // namespace partune::tuner

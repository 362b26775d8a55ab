// The user's launcher line, taken apart.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "launcher/process/call.h"
#include "launcher/starters.h"
#include "tuner/invocation/invocation.h"

namespace partune::tuner {

struct JobCommand {
  std::string launcher;  // "torchrun", "accelerate launch", "python"
  Words head;            // the user's words, up to the script's arguments
  std::string python;    // that runs the script, if one does
  std::string script;    // or the module
  Words script_args;

  Words flags;                               // that make our launcher do what the user's would
  launcher::Environment launcher_variables;  // that the user's launcher would add
  launcher::Environment environment;         // of the user's launcher
  std::filesystem::path folder;

  // Where a tool starts the launcher, the head is the tool's, and it was given these.
  Words tool_args;
  std::optional<launcher::Environment> tool_environment;

  bool was_spotted = false;  // as the typed command ran
  std::string shell_text;    // of the scripts that ran to get here; empty if none did

  Words launch_words() const;  // for `partune launch`

  // With its files. Relative paths that the working folder lacks are looked for in the other.
  Invocation read(const std::filesystem::path& fallback_folder = {}) const;
};

// Moves leading assignments, `env` and its like from the words into the environment. Throws
// InputError.
launcher::Call unwrapped(launcher::Call call);

// The first words of a call, without the interpreter that the kernel put before its program, which
// goes by its name if PATH finds it.
Words as_typed(Words words, const launcher::Call& call);

// For a call of Python or of a launcher. Throws InputError or launcher::UsageError.
JobCommand take_apart(const launcher::Call& call);

// The call as one worker's program, whatever it starts.
JobCommand whole_program(const launcher::Call& call);

}  // namespace partune::tuner

// The source of the script that a command runs.
#pragma once

#include <filesystem>
#include <string>

namespace partune::tuner {

struct ScriptText {
  std::filesystem::path path;
  std::string text;
};

// `script` is a path, or a module below the working directory. Both parts are empty if there is no
// such file or it is a compiled program.
ScriptText read_script(const std::string& script);

}  // namespace partune::tuner

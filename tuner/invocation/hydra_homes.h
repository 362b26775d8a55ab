// Where a Hydra script's own files give the settings that an override can change.
#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>

#include "tuner/invocation/line.h"
#include "tuner/invocation/script_text.h"

namespace partune::tuner {

struct HydraHome {
  std::filesystem::path file;
  std::string key;         // dotted, within the file
  bool is_choice = false;  // of a group; the key is then that of an entry in the defaults list
  bool operator==(const HydraHome&) const = default;
};

// By an override's key: the file that has the last word on it. A value that serves two keys, in a
// file that is used twice, is left out.
std::map<std::string, HydraHome> hydra_homes(const ScriptText& script,
                                             std::span<const LineEntry> line);

}  // namespace partune::tuner

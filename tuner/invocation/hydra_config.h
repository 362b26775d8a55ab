// The settings that a Hydra script takes from files which its command line does not name.
#pragma once

#include <string>
#include <vector>

#include "tuner/invocation/line.h"
#include "tuner/invocation/script_text.h"

namespace partune::tuner {

struct HydraConfig {
  bool is_used = false;  // the script's main function is Hydra's
  // Each has as its key the one by which an override names it, as in "callbacks.0.save_dir". Those
  // that the command line overrides are left out.
  std::vector<Node> settings;
  Words unread;  // the configs that are no readable file, such as those made in code
};

// Follows the defaults lists from the config that the script or its flags name, with the choices of
// the command line. Interpolations stay as they are.
HydraConfig read_hydra_config(const ScriptText& script, std::span<const LineEntry> line);

}  // namespace partune::tuner

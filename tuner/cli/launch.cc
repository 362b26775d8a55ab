#include "launcher/launch.h"

#include "tuner/cli/command_line.h"

namespace partune::tuner {

int run_launch(Arguments args) {
  const auto options = launcher::parse_launch_options(args, {}, launcher::current_environment());
  return options ? launcher::launch(*options) : 0;
}

}  // namespace partune::tuner

#include "tuner/cli/command_line.h"
#include "tuner/input_error.h"

namespace partune::tuner {

int run_launch(Arguments /*args*/) { throw InputError("this build has no launcher"); }

}  // namespace partune::tuner

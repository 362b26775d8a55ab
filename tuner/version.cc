#include "tuner/version.h"

namespace partune::tuner {

std::string_view version() { return PARTUNE_VERSION; }

}  // namespace partune::tuner

// Finding ports for workers to bind later.
#pragma once

#include <vector>

#include "launcher/environment.h"
#include "launcher/process/descriptor.h"

namespace partune::launcher {

// The port in that variable, if it is set. Throws UsageError.
std::optional<int> port_variable(const Environment& environment, const std::string& name);

// Free ports from PORT_RANGE, by default below those that the kernel hands to outgoing connections.
// While this exists, no other partune on the machine picks them.
class PortClaims {
 public:
  explicit PortClaims(const Environment& environment);  // throws UsageError

  int claim();  // throws std::runtime_error if none is left

 private:
  int lowest_;
  int highest_;
  int next_;
  std::vector<Descriptor> claims_;
};

}  // namespace partune::launcher

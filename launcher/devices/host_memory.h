// The host's memory, which a job must not exhaust: the kernel would kill a process of its own
// choice, and hosts that share their memory with the GPU have frozen instead.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "launcher/environment.h"

namespace partune::launcher {

class HostMemory {
 public:
  // Takes its first reading, from proc/meminfo below `root`.
  explicit HostMemory(const Environment& environment, const std::filesystem::path& root = "/");

  // What a job could take then and still leave the reserve; 0 if unknown.
  double usable_mib() const { return available_mib_ - floor_mib_; }

  struct Shortage {
    double taken_mib = 0;  // by anybody, since the first reading
    std::string description;
  };
  std::optional<Shortage> shortage() const;  // reads again

 private:
  std::string file_;
  double available_mib_ = 0;
  double floor_mib_ = 0;
};

double resident_mib(const std::vector<pid_t>& processes);

}  // namespace partune::launcher

// Copies a worker's log to stdout as it grows.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include "launcher/process/descriptor.h"

namespace partune::launcher {

// It has a thread of its own, so that a reader who stalls cannot keep us from stopping the job.
class Console {
 public:
  Console(std::filesystem::path log, std::uint64_t offset_bytes);
  ~Console();

  // Copies what is left. The event is raised once that is done.
  const Event& finish();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace partune::launcher

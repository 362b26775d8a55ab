// What the formulas expect of each candidate before any trial.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "search/model/memory.h"
#include "search/model/step_time.h"

namespace partune::search {

struct Preview {
  MemoryParts memory;  // of the fullest stage
  TimeParts step;
  std::optional<double> chance_to_fit;  // if the devices' memory, or a limit on it, is known
  std::size_t rank = 0;  // from 1: those likely to fit by speed, then the others by memory
};

std::vector<Preview> preview(std::span<const Config> configs, const ModelShape& model,
                             const Hardware& hardware, std::optional<double> memory_limit_mib);

}  // namespace partune::search

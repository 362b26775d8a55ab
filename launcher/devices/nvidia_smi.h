// The forms in which nvidia-smi answers. Any bytes will do: what makes no sense is left out.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/devices/card.h"

namespace partune::launcher {

// The rows of --format=csv,noheader,nounits that have so many cells and begin with a number. The
// last cell may hold commas.
std::vector<std::vector<std::string>> parse_nvidia_rows(std::string_view output,
                                                        std::size_t columns);

// From clocks_throttle_reasons.active, clocks.sm and clocks.max.sm.
Throttling parse_throttling(const std::string& reasons, std::string_view clock,
                            std::string_view full_clock);

struct MigInstance {
  std::string card_uuid;
  int index = 0;        // within its card
  std::string profile;  // as in "3g.20gb"
  std::string uuid;

  // What the profile's name promises, which is within a few percent of the truth.
  double nominal_mib() const;
};

std::vector<MigInstance> parse_mig_instances(std::string_view listing);  // of -L

// An instance's capacity, from its card's report (-q -x).
std::optional<double> parse_mig_memory_mib(std::string_view report, int index);

}  // namespace partune::launcher

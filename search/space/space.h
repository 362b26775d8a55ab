// Lists the candidates of a search, and says what the static rules removed.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "search/space/config.h"
#include "search/space/workload.h"

namespace partune::search {

// The user's choice of values and rules.
struct SpaceSpec {};

struct Space {
  std::vector<Config> candidates;  // in the order of the nested loops
  std::vector<Config> reprieved;   // see Problem::reprieved; also counted in ruled_out
  std::map<std::string, std::int64_t> ruled_out;  // by rule
};

Space build_space(const SpaceSpec& spec, const ModelShape& model, const Hardware& hardware);

// The first `limit` configurations that use every GPU and that a static rule removes, without
// those that merely repeat a candidate.
std::vector<RuledOut> list_ruled_out(const SpaceSpec& spec, const ModelShape& model,
                                     const Hardware& hardware, std::size_t limit);

}  // namespace partune::search

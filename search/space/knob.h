// A setting that is searched on top of the candidates, without listing every combination. A
// configuration names a knob only where it departs from the user's own value.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "search/space/config.h"
#include "search/space/expression.h"

namespace partune::search {

struct Knob {
  // The part of a step that it shortens. One of kBatch may add padding, and one of kMemory only
  // makes room.
  enum class Part { kCompute, kBatch, kData, kPadding, kOptimizer, kCommunication, kMemory };

  std::string name;
  std::vector<Value> values;  // from the one that is usually slowest
  std::size_t own = 0;        // the user's, among them
  Part part = Part::kCompute;

  // What is expected of the step from the user's value to the next.
  double chance = 0.5;  // that it matters at all
  double gain = 0.1;    // if it does
  double doubt = 1.4;   // the gain's standard deviation, over the gain
  double risk = 0.1;    // that the job fails or trains otherwise
  double start_up_s = 0;
  int memory = 0;  // 1 if the later values take more, and -1 if they take less

  std::string changes;             // a kind of TrainingChange that it is known to make
  std::optional<Expression> when;  // the candidates that it suits
};

// A configuration as a candidate and the place of each knob among its values.
struct KnobSetting {
  Config candidate;
  std::vector<std::size_t> places;

  // A setting with a value that its knob lacks stays in the candidate.
  static KnobSetting of(const Config& config, std::span<const Knob> knobs);
  Config config(std::span<const Knob> knobs) const;
};

}  // namespace partune::search

// The knobs of a job: settings of its command, its files or its parser whose names
// configs/knobs.yaml knows, or to which the probe has traced something that it measures.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "search/space/knob.h"
#include "tuner/command/knob_targets.h"
#include "tuner/spec/spec.h"

namespace partune::tuner {

struct FoundKnob {
  search::Knob knob;
  KnobTarget target;
  std::optional<KnobTarget> tied;  // its product with the knob stays as it is

  void apply(const search::Value& value, const std::optional<std::string>& home,
             Draft& draft) const;

  // Whether a traced setting did not do its job in a trial with this value. `own` is the
  // baseline's.
  bool is_refuted_by(const search::Value& value, const std::optional<search::Probed>& seen,
                     const search::Probed& own) const;
};

using KnobValues = std::vector<std::pair<const FoundKnob*, search::Value>>;

// The script's own settings that seem to turn recompute on, and that no preset's rule sets.
std::vector<FoundKnob> find_recompute_switches(const Spec& spec, const Invocation& command,
                                               const search::Hardware& hardware,
                                               const search::ScriptOptions& script,
                                               const search::Probed& probed);

std::vector<FoundKnob> find_knobs(const Spec& spec, const Invocation& command,
                                  const search::Hardware& hardware,
                                  const search::ScriptOptions& script,
                                  const search::Probed& probed);

}  // namespace partune::tuner

// What a preset's `tune` section makes of a command: whether it is that framework's, and its
// settings.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/launch.h"
#include "tuner/invocation/questions.h"
#include "tuner/spec/spec.h"

namespace partune::tuner {

struct Framework {
  std::string name;  // as a tuner file gives it
  Node preset;

  std::string title() const;                     // "Megatron-LM"
  const Node& part(std::string_view key) const;  // of its `tune` section; null if it has none

  // The names under `reads` whose formulas look at this option of the command.
  std::vector<std::string> readers_of(const std::string& option) const;
};

// Of the built-in presets whose sign holds, the most specific.
std::optional<Framework> recognise_framework(const Invocation& command);

// The values under `reads`, with `workers` and `on_cpu`, as the settings of one configuration.
// Those of `stated` are taken as they are, and `fallbacks` fill what the command leaves open.
// Throws InputError.
search::Config read_settings(const Framework& framework, const Invocation& command,
                             const launcher::JobShape& shape, const search::Config& stated = {},
                             const search::Config& fallbacks = {});

// A warning if the command says what its batch is, and the preset is about to pass another.
std::optional<std::string> warning_of_changed_batch(const Spec& spec, const Invocation& command,
                                                    const launcher::JobShape& shape);

// For "baseline": true. What the preset does not read is looked up where run_cmd would write it.
// Throws InputError.
search::Config read_baseline(const Spec& spec, const Invocation& command,
                             const launcher::JobShape& shape);

}  // namespace partune::tuner

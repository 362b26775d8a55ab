// Presets: the part of a tuner file that is the same for everybody who uses one framework.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/invocation/invocation.h"

namespace partune::tuner {

std::vector<std::string> preset_names();

// What apply_preset has dealt with by the time it returns.
inline constexpr std::string_view kKeysOfPresets[] = {"variants", "offers", "knobs"};

// A built-in preset by its name, or the file at that path, which may itself build on another. It
// has taken in the variants that fit the command. Throws InputError.
Node load_preset(const std::string& name, const std::filesystem::path& folder,
                 const Invocation& command = {});

// The file's keys laid over those of the preset that its `framework` names, if it has one, and with
// the knobs that it asks for as dimensions.
Node apply_preset(const Node& root, const std::filesystem::path& file,
                  const Invocation& command = {});

// What a preset's `init` section searches for the model that this model_cfg describes.
Node usual_dimensions(const Node& preset, const Node& model_cfg);

}  // namespace partune::tuner

// Which store takes what is written below each mount.
#pragma once

#include <filesystem>

#include "launcher/confine/layout.h"

namespace partune::launcher {

// Fills in the areas. The stores of this node and the shared ones lie in `view_folder`, and the
// temporary one in `temporary_folder`. Other nodes see the mount of the first, and network mounts.
void lay_out_areas(const std::filesystem::path& view_folder,
                   const std::filesystem::path& temporary_folder, Layout& layout);

}  // namespace partune::launcher

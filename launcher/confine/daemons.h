// Programs that act through a daemon or on another host, where no confinement reaches.
#pragma once

#include <optional>
#include <span>
#include <string>

namespace partune::launcher {

// The program's name, unless the command is not one of these or merely asks a question. An
// interpreter may stand before the program, as the kernel puts it there.
std::optional<std::string> acts_elsewhere(std::span<const std::string> words);

// Whether it is one of these programs at all, be it only to ask.
bool is_daemons_client(std::span<const std::string> words);

}  // namespace partune::launcher

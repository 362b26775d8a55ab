// What a script has given a process beside its words, its variables and its folder.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace partune::launcher {

// Programs that give the command after them that process's limits, niceness, CPUs and memory
// policy, where those differ from ours: {"taskset", "-c", "0-7"}.
std::vector<std::string> wrapper_for(pid_t process);

// Whether its line in the shell script has a pipe or a file as its input.
bool has_own_input(pid_t process);

}  // namespace partune::launcher

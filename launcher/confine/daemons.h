// Programs that act through a daemon or on another host, where no confinement reaches. The kernel
// shows who connects to a daemon of this machine. Only its name shows what a program wants of
// another host, or of a service that every program uses.
#pragma once

#include <string>

#include "launcher/process/call.h"

namespace partune::launcher {

// Without its folder, and without the interpreter that the kernel puts before a script.
std::string program_name(const Call& call);

bool acts_elsewhere(const Call& call);     // false if it is known to merely ask a question
bool is_daemons_client(const Call& call);  // by its name, be it only to ask

}  // namespace partune::launcher

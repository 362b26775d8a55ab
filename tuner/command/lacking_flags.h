// A preset's flags that the script's own parser does not have, as in a fork or an old release.
#pragma once

#include <span>

#include "tuner/command/rules.h"

namespace partune::tuner {

// The flags that a preset may add to the command.
Words added_flags(const Spec& spec, const BoundRules& rules);

// Those of them that no parser declares. None unless the parsers have all of the user's own flags,
// since something else then reads the command too.
Words undeclared(Words flags, std::span<const search::DeclaredOption> options,
                 const Invocation& command);

// Drops the edits of these flags. A dimension that no other edit passes keeps the user's value.
void go_without(const Words& flags, Spec& spec);

}  // namespace partune::tuner

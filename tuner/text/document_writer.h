// The parts of a document's text, for those who put them into an existing one.
#pragma once

#include <string>

#include "tuner/text/document.h"

namespace partune::tuner {

// Each is on one line.
std::string value_text(const Node& value, Syntax syntax);
std::string member_text(const Node& member, Syntax syntax);

}  // namespace partune::tuner

// What ${...} means in an expression. docs/run-cmd.md has the forms.
#pragma once

#include <string>

#include "search/space/expression.h"
#include "tuner/invocation/invocation.h"

namespace partune::tuner {

search::Answers answers_of(const Invocation& command);  // which must outlive them

// A preset's formula, which may also use the settings of `known`. Throws InputError.
search::Value evaluate_formula(const Invocation& command, const std::string& formula,
                               const search::Config& known = {});

// A word as a number, true, false or null if it spells one, and otherwise as text.
search::Value typed_value(const std::string& word);
search::Value typed_value(const Node& value);  // a list or an object is its JSON

}  // namespace partune::tuner

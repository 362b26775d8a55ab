// configs_csv: candidates that the user lists one by one.
#pragma once

#include "tuner/spec/problem.h"

namespace partune::tuner {

// Makes the file's rows the plan's candidates, in their order. customize keeps rows that break a
// rule, with a warning; the other algorithms rule them out. Throws InputError.
void list_configs_csv(const Spec& spec, Plan& plan);

}  // namespace partune::tuner

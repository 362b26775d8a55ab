#pragma once

#include <exception>

#include "launcher/options.h"
#include "storage/records.h"
#include "tuner/input_error.h"

namespace partune::tuner {

// 2 for bad usage or input, found before anything ran; 1 for work that failed.
inline int exit_code_for(const std::exception& error) {
  const bool is_bad_input = dynamic_cast<const InputError*>(&error) != nullptr ||
                            dynamic_cast<const launcher::UsageError*>(&error) != nullptr ||
                            dynamic_cast<const storage::OpenError*>(&error) != nullptr;
  return is_bad_input ? 2 : 1;
}

}  // namespace partune::tuner

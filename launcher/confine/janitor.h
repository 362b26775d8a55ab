// Removes folders when their owner is done with them or dies, by whatever signal.
#pragma once

#include <sys/types.h>

#include <functional>

#include "launcher/process/descriptor.h"

namespace partune::launcher {

class Janitor {
 public:
  // The work is done in a process of its own. It is repeated for a while if it returns false, since
  // programs that are being killed may still write.
  explicit Janitor(const std::function<bool()>& clean_up);
  Janitor(const Janitor&) = delete;
  ~Janitor();  // has it done, and waits

 private:
  Descriptor lifeline_;
  pid_t process_ = 0;
};

}  // namespace partune::launcher

// The kernel's part: a seccomp filter that stops each call of the rules for the tracer. A process
// cannot shed it, its children inherit it, and without a tracer those calls fail.
#pragma once

#include <string>
#include <unordered_map>

#include "launcher/confine/call_rules.h"

namespace partune::launcher {

class CallFilter {
 public:
  // Built at the first call, which must come before a fork. Throws std::system_error.
  static const CallFilter& get();

  bool apply_to_self() const;  // false, with errno, if the kernel refuses
  const CallRule* rule_for(long number) const;

 private:
  CallFilter();

  std::unordered_map<long, CallRule> rules_;
  std::string program_;
};

}  // namespace partune::launcher

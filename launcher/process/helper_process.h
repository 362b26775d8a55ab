// A copy of this process that outlives it, to tidy up after it.
#pragma once

#include <sys/types.h>

#include <functional>
#include <set>

namespace partune::launcher {

// The copy has that name, a session of its own, every signal blocked, and only those descriptors.
// No exec follows, which saves loading the binary again, so the work may take no lock but malloc's:
// glibc resets that one in the child. The caller reaps it. Throws std::system_error.
pid_t start_helper(const char* name, const std::set<int>& kept_fds,
                   const std::function<void()>& work);

}  // namespace partune::launcher

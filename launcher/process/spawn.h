// Starting one program.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace partune::launcher {

constexpr int kCannotStart = 127;  // an exit code, as in the shell

struct Program {
  std::string executable;  // a path
  std::vector<std::string> argv;
  std::vector<std::string> environment;  // NAME=value
  int output_fd = -1;                    // for stdout, and for stderr too
  int error_fd = -1;                     // for stderr, if that goes elsewhere
};

// The executable that a shell with this PATH would run.
std::optional<std::string> find_program(const std::string& name,
                                        const std::optional<std::string>& search_path);

// Starts it in a session of its own, to be killed if the caller dies. The caller reaps it. If it
// cannot be started, the reason goes to its output. The child calls `prepare` last of all, which
// may return false with an error in errno.
std::optional<pid_t> spawn(const Program& program, const std::function<bool()>& prepare = {});

}  // namespace partune::launcher

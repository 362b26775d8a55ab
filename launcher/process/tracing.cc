#include "launcher/process/tracing.h"

#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>

#include "launcher/confine/filter.h"
#include "launcher/process/helper_process.h"

namespace partune::launcher {

std::optional<std::string> why_not_traceable() {
  const pid_t child = start_helper("job-check", {}, [] { sleep(1); });
  const int error_number = ptrace(PTRACE_SEIZE, child, nullptr, nullptr) == 0 ? 0 : errno;
  kill(child, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, __WALL));
  if (error_number == 0) return std::nullopt;
  return fmt::format("this system refuses ptrace ({}), or partune is being traced itself",
                     std::strerror(error_number));
}

std::optional<std::string> why_not_confinable() {
  utsname system{};
  std::pair<int, int> version;
  // Before that, the stops of a filtered call came in another order.
  if (uname(&system) == 0 &&
      std::sscanf(system.release, "%d.%d", &version.first, &version.second) == 2 &&
      version < std::pair(4, 8))
    return fmt::format("Linux {} is older than 4.8", system.release);
  if (auto reason = why_not_traceable()) return reason;
  const CallFilter& filter = CallFilter::get();
  int status = 0;
  const pid_t child =
      start_helper("job-check", {}, [&] { _exit(filter.apply_to_self() ? 0 : errno); });
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  if (status == 0) return std::nullopt;
  return fmt::format(
      "this system refuses a seccomp filter ({})",
      WIFEXITED(status) ? std::strerror(WEXITSTATUS(status)) : strsignal(WTERMSIG(status)));
}

}  // namespace partune::launcher

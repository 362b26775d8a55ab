#include "launcher/process/leftovers.h"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "launcher/process/descendants.h"
#include "launcher/process/proc_files.h"

namespace partune::launcher {
namespace {

// As under nohup. Our programs start with the signal's default action.
bool ignores_hangup(const std::string& status_file) {
  const auto ignored = std::strtoull(field_in_proc(status_file, "SigIgn").c_str(), nullptr, 16);
  return (ignored & (1ULL << (SIGHUP - 1))) != 0;
}

}  // namespace

std::vector<Leftover> find_leftovers(const std::set<pid_t>& programs) {
  std::vector<Leftover> leftovers;
  std::set<pid_t> detached;
  for (const Descendant& process : descendants_of(getpid())) {
    if (process.zombie) continue;
    const std::string status_file = fmt::format("/proc/{}/status", process.pid);
    const bool is_detached = !programs.contains(process.pid) &&
                             (!programs.contains(process.group) ||
                              detached.contains(process.parent) || ignores_hangup(status_file));
    if (is_detached) detached.insert(process.pid);
    leftovers.push_back({process.pid, is_detached, false, field_in_proc(status_file, "Name")});
  }
  return leftovers;
}

}  // namespace partune::launcher

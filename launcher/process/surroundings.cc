#include "launcher/process/surroundings.h"

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <map>

#include "launcher/process/proc_files.h"
#include "launcher/starters.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

// By prlimit's names. That of core dumps is confinement's own.
constexpr std::pair<__rlimit_resource, const char*> kLimitNames[] = {
    {RLIMIT_AS, "as"},       {RLIMIT_CPU, "cpu"},         {RLIMIT_DATA, "data"},
    {RLIMIT_FSIZE, "fsize"}, {RLIMIT_MEMLOCK, "memlock"}, {RLIMIT_NOFILE, "nofile"},
    {RLIMIT_NPROC, "nproc"}, {RLIMIT_RTPRIO, "rtprio"},   {RLIMIT_STACK, "stack"}};

std::string limit_text(rlim_t limit) {
  return limit == RLIM_INFINITY ? "unlimited" : std::to_string(limit);
}

std::vector<std::string> limit_flags(pid_t process) {
  std::vector<std::string> flags;
  for (const auto& [resource, name] : kLimitNames) {
    rlimit ours{};
    rlimit its{};
    if (getrlimit(resource, &ours) != 0 || prlimit(process, resource, nullptr, &its) != 0) continue;
    const bool is_same_hard = its.rlim_max == ours.rlim_max;
    if (is_same_hard && its.rlim_cur == ours.rlim_cur) continue;
    flags.push_back(fmt::format("--{}={}:{}", name, limit_text(its.rlim_cur),
                                is_same_hard ? "" : limit_text(its.rlim_max)));
  }
  return flags;
}

// "default", "bind:0-1" or "interleave:0-3", as of its first mapping.
std::string memory_policy_of(pid_t process) {
  std::string address;
  std::string policy;
  std::ifstream(fmt::format("/proc/{}/numa_maps", process)) >> address >> policy;
  return policy;
}

std::optional<std::string> numactl_flag(const std::string& policy) {
  const std::map<std::string, std::string> flags{
      {"bind", "--membind="}, {"interleave", "--interleave="}, {"prefer", "--preferred="}};
  const auto flag = flags.find(policy.substr(0, policy.find_first_of(":=")));
  if (flag != flags.end()) return flag->second + policy.substr(policy.find(':') + 1);
  return policy == "local" ? std::optional("--localalloc") : std::nullopt;
}

std::string cpus_of(pid_t process) {
  return field_in_proc(fmt::format("/proc/{}/status", process), "Cpus_allowed_list");
}

std::string input_of(pid_t process) { return link_target(fmt::format("/proc/{}/fd/0", process)); }

}  // namespace

std::vector<std::string> wrapper_for(pid_t process) {
  std::vector<std::string> words = limit_flags(process);
  if (!words.empty()) words.insert(words.begin(), "prlimit");
  if (const int more = getpriority(PRIO_PROCESS, process) - getpriority(PRIO_PROCESS, 0); more != 0)
    words.insert(words.end(), {"nice", "-n", std::to_string(more)});
  if (const std::string cpus = cpus_of(process); !cpus.empty() && cpus != cpus_of(getpid()))
    words.insert(words.end(), {"taskset", "-c", cpus});
  const std::string policy = memory_policy_of(process);
  if (const auto flag = numactl_flag(policy); flag && policy != memory_policy_of(getpid()))
    words.insert(words.end(), {"numactl", *flag});
  return words;
}

// What its shell has too, as in `while read ...; do ...; done <list`, is not meant for it.
bool has_own_input(pid_t process) {
  const std::string input = input_of(process);
  if (input.empty() || input.starts_with("/dev/") || input == input_of(getpid())) return false;
  while (process > 1 && process != getpid()) {
    process = parent_of(process);
    if (is_shell(link_target(fmt::format("/proc/{}/exe", process)))) break;
  }
  return input != input_of(process);
}

}  // namespace partune::launcher

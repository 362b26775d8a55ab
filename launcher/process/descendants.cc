#include "launcher/process/descendants.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <map>
#include <memory>
#include <string>

#include "launcher/process/descriptor.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

std::multimap<pid_t, Descendant> processes_by_parent() {
  std::multimap<pid_t, Descendant> processes;
  const auto close_folder = [](DIR* folder) { closedir(folder); };
  const std::unique_ptr<DIR, decltype(close_folder)> proc(opendir("/proc"));
  while (const dirent* entry = proc ? readdir(proc.get()) : nullptr) {
    const std::optional<int> pid = to_int(entry->d_name);
    if (!pid) continue;
    const std::string path = std::string(entry->d_name) + "/stat";
    const Descriptor file(openat(dirfd(proc.get()), path.c_str(), O_RDONLY | O_CLOEXEC));
    std::array<char, 256> line{};
    if (!file || read(file.get(), line.data(), line.size() - 1) <= 0) continue;
    const char* after_name = std::strrchr(line.data(), ')');  // the name may hold anything
    char state = 0;
    pid_t parent = 0;
    pid_t group = 0;
    if (after_name && std::sscanf(after_name, ") %c %d %d", &state, &parent, &group) == 3) {
      processes.emplace(parent, Descendant{*pid, group, state == 'Z', parent});
    }
  }
  return processes;
}

}  // namespace

std::vector<Descendant> descendants_of(pid_t ancestor) {
  std::multimap<pid_t, Descendant> processes = processes_by_parent();
  std::vector<Descendant> found;
  const auto take_children = [&](pid_t parent) {
    while (const auto child = processes.extract(parent)) found.push_back(child.mapped());
  };
  take_children(ancestor);
  for (std::size_t next = 0; next < found.size();) take_children(found[next++].pid);
  return found;
}

Activity activity_of(const std::vector<pid_t>& processes) {
  Activity activity;
  for (const pid_t pid : processes) {
    std::array<char, 512> line{};
    const Descriptor file(
        open(("/proc/" + std::to_string(pid) + "/stat").c_str(), O_RDONLY | O_CLOEXEC));
    if (!file || read(file.get(), line.data(), line.size() - 1) <= 0) continue;
    const char* after_name = std::strrchr(line.data(), ')');
    const std::vector<std::string> fields = split(after_name ? after_name + 1 : "", ' ');
    constexpr std::size_t kFirstTime = 11;  // utime, then stime, cutime and cstime
    if (fields.size() < kFirstTime + 4) continue;
    activity.has_suspended |= fields[0] == "T" || fields[0] == "t";  // the second if traced
    for (std::size_t at = kFirstTime; at < kFirstTime + 4; ++at) {
      activity.cpu_s += to_double(fields[at]).value_or(0) / sysconf(_SC_CLK_TCK);
    }
  }
  return activity;
}

}  // namespace partune::launcher

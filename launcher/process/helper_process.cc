#include "launcher/process/helper_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <vector>

#include "launcher/process/descriptor.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

// Needs Linux 5.9. Called by number, since glibc has a function for it only from 2.34.
bool close_between([[maybe_unused]] unsigned first, [[maybe_unused]] unsigned last) {
#ifdef SYS_close_range
  return syscall(SYS_close_range, first, last, 0) == 0;
#else
  return false;
#endif
}

bool close_around(const std::set<int>& kept) {
  int first = 0;
  for (const int fd : kept) {
    if (fd > first && !close_between(first, fd - 1)) return false;
    first = fd + 1;
  }
  return close_between(first, INT_MAX);
}

// A copy of our parent's sockets and locks must not keep them alive.
void close_other_descriptors(const std::set<int>& kept) {
  if (close_around(kept)) return;  // listing them costs as much as starting a program
  std::vector<int> open;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    open.push_back(to_int(entry.path().filename().native()).value_or(-1));
  }
  for (const int fd : open) {
    if (!kept.contains(fd)) close(fd);
  }
}

// Whoever kills the launcher by its name or its command line must not hit its helpers too.
void take_name(const char* name) {
  prctl(PR_SET_NAME, name);
  const Descriptor file(open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC));
  std::array<char, 4096> block;
  std::size_t length = 0;
  for (ssize_t count = 0; (count = read(file.get(), block.data(), block.size())) > 0;) {
    length += count;
  }
  if (length == 0) return;
  std::memset(program_invocation_name, 0, length);
  std::string_view(name).copy(program_invocation_name, length - 1);
}

}  // namespace

pid_t start_helper(const char* name, const std::set<int>& kept_fds,
                   const std::function<void()>& work) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t pid = fork();
  if (pid == 0) {
    try {
      setsid();  // out of reach of the terminal, and of a signal to our parent's group
      close_other_descriptors(kept_fds);
      take_name(name);
      work();
      _exit(0);
    } catch (...) {  // never unwind into the code that we were forked from
      _exit(1);
    }
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (pid < 0) throw_errno("cannot start processes");
  return pid;
}

}  // namespace partune::launcher

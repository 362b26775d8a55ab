#include "launcher/process/capture.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "launcher/deadline.h"
#include "launcher/process/process_tree.h"

namespace partune::launcher {
namespace {

constexpr off_t kMaxOutputBytes = 1 << 24;

Descriptor file_in_memory() {
#ifdef MFD_CLOEXEC  // glibc 2.27, Linux 3.17
  if (Descriptor file{memfd_create("output", MFD_CLOEXEC)}) return file;
#endif
  std::string path = "/dev/shm/partune-XXXXXX";
  Descriptor file(mkostemp(path.data(), O_CLOEXEC));
  if (file) unlink(path.c_str());
  return file;
}

}  // namespace

std::optional<Captured> capture(Program program, double time_limit_s, const Event& cancelled,
                                std::function<void()> when_slow) {
  const Descriptor output = file_in_memory();
  if (!output || cancelled.wait(0)) return std::nullopt;
  program.output_fd = output.get();
  ProcessTree tree({&program, 1}, 0);
  const Deadline deadline(time_limit_s);
  const Deadline slow(kSlowAnswerS);
  std::vector<WorkerExit> exits;
  while ((exits = tree.poll()).empty()) {
    if (deadline.passed() || cancelled.wait(0)) return std::nullopt;
    if (when_slow && slow.passed()) std::exchange(when_slow, {})();
    std::array<pollfd, 2> watched{{{tree.event_fd(), POLLIN, 0}, {cancelled.fd(), POLLIN, 0}}};
    poll(watched.data(), watched.size(),
         (when_slow ? std::min(slow, deadline) : deadline).poll_timeout_ms());
  }
  std::string text(std::clamp<off_t>(lseek(output.get(), 0, SEEK_END), 0, kMaxOutputBytes), '\0');
  text.resize(std::max<ssize_t>(pread(output.get(), text.data(), text.size(), 0), 0));
  return Captured{exits.front().code, std::move(text)};
}

}  // namespace partune::launcher

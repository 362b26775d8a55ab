#include "launcher/process/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "launcher/deadline.h"

namespace partune::launcher {

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

Event::Event() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!descriptor_) throw_errno("cannot create an event");
}

void Event::raise() const { eventfd_write(fd(), 1); }

void Event::clear() const {
  eventfd_t count = 0;
  eventfd_read(fd(), &count);
}

bool Event::wait(double timeout_s) const {
  const Deadline deadline(timeout_s);
  pollfd watched{fd(), POLLIN, 0};
  return TEMP_FAILURE_RETRY(poll(&watched, 1, deadline.poll_timeout_ms())) > 0;
}

void throw_errno(std::string_view what) {
  throw std::system_error(errno, std::generic_category(), std::string(what));
}

Descriptor open_log(const std::filesystem::path& path, bool truncate, Readers readers) {
  const int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | (truncate ? O_TRUNC : 0);
  const mode_t mode = readers == Readers::kOwner ? 0600 : 0666;
  Descriptor file(open(path.c_str(), flags, mode));
  if (!file && errno == ENOENT) {
    std::error_code reported_below;
    std::filesystem::create_directories(path.parent_path(), reported_below);
    file = Descriptor(open(path.c_str(), flags, mode));
  }
  if (!file) throw_errno("cannot write " + path.string());
  if (readers == Readers::kOwner) fchmod(file.get(), mode);  // an older file may be open to all
  return file;
}

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EAGAIN) {  // someone else made a shared pipe non-blocking
      pollfd watched{fd, POLLOUT, 0};
      poll(&watched, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace partune::launcher

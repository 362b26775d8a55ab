#include "launcher/confine/disk.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <vector>

#include "launcher/process/descriptor.h"

namespace partune::launcher {
namespace {

constexpr unsigned long kCloneFile = _IOW(0x94, 9, int);  // FICLONE, which old headers lack
constexpr off_t kBytesPerCopy = 32 << 20;

void copy_bytes(int from, int to, off_t size, const std::function<bool()>& gives_up) {
  if (size > 0 && ioctl(to, kCloneFile, from) != 0) {
    for (off_t at = 0; at < size && (at = lseek(from, at, SEEK_DATA)) >= 0 && at < size;) {
      const off_t end = std::min({lseek(from, at, SEEK_HOLE), size, at + kBytesPerCopy});
      check_call(lseek(to, at, SEEK_SET));
      const ssize_t count = sendfile(to, from, &at, end - at);
      check_call(count);
      if (count == 0) break;
      // A program that is told to stop may still write its log, and would repeat a call on EINTR.
      if (count == kBytesPerCopy && gives_up && gives_up()) refuse(EIO);
    }
  }
  check_call(ftruncate(to, size));
}

}  // namespace

void refuse(int error_number) { throw std::system_error(error_number, std::generic_category()); }

void check_call(long result) {
  if (result < 0) refuse(errno);
}

std::optional<struct stat> status_of(const std::string& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

void copy_entry(const std::string& from, const std::string& to, std::uint64_t most_bytes,
                const std::function<bool()>& gives_up) {
  struct stat status{};
  check_call(lstat(from.c_str(), &status));
  // The copy is ours, and must let us do what the original's group could.
  const mode_t mode = (status.st_mode & 07777) | (status.st_uid == geteuid() ? 0 : 0600);
  if (S_ISLNK(status.st_mode)) {
    std::filesystem::copy_symlink(from, to);
  } else if (!S_ISREG(status.st_mode)) {
    check_call(mknod(to.c_str(), status.st_mode, status.st_rdev));
  } else {
    const off_t size = std::min<std::uint64_t>(status.st_size, most_bytes);
    const Descriptor source(size > 0 ? open(from.c_str(), O_RDONLY | O_CLOEXEC) : -1);
    if (size > 0) check_call(source.get());
    const Descriptor copy(open(to.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    check_call(copy.get());
    copy_bytes(source.get(), copy.get(), size, gives_up);
    fchmod(copy.get(), mode);
  }
  const timespec times[] = {status.st_atim, status.st_mtim};
  utimensat(AT_FDCWD, to.c_str(), times, AT_SYMLINK_NOFOLLOW);
}

bool remove_whole(const std::string& path) {
  namespace fs = std::filesystem;
  if (unlink(path.c_str()) == 0 || errno == ENOENT) return true;
  const auto status = status_of(path);
  if (!status || !S_ISDIR(status->st_mode)) return false;
  if ((status->st_mode & S_IRWXU) != S_IRWXU) chmod(path.c_str(), S_IRWXU);
  std::error_code unreadable;
  for (fs::directory_iterator entry(path, unreadable), end; entry != end;
       entry.increment(unreadable))
    remove_whole(entry->path());
  return rmdir(path.c_str()) == 0 || errno == ENOENT;
}

}  // namespace partune::launcher

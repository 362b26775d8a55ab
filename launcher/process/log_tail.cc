#include "launcher/process/log_tail.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "launcher/process/descriptor.h"

namespace partune::launcher {

LogTail::LogTail(std::filesystem::path path, std::uint64_t offset_bytes)
    : path_(std::move(path)), offset_bytes_(offset_bytes) {}

bool LogTail::read(const std::function<void(std::string_view)>& consume, std::uint64_t max_bytes) {
  const Descriptor file(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) return true;
  const auto size = static_cast<std::uint64_t>(status.st_size);
  if (size < offset_bytes_) offset_bytes_ = 0;  // truncated, as by log rotation
  const std::uint64_t end = offset_bytes_ + std::min(size - offset_bytes_, max_bytes);
  std::array<char, 65536> block;
  while (offset_bytes_ < end) {
    const std::size_t wanted = std::min<std::uint64_t>(block.size(), end - offset_bytes_);
    const ssize_t count = pread(file.get(), block.data(), wanted, offset_bytes_);
    if (count <= 0) return true;
    offset_bytes_ += count;
    consume({block.data(), static_cast<std::size_t>(count)});
  }
  return end == size;
}

}  // namespace partune::launcher

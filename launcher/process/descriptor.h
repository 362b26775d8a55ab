// File descriptors that close themselves.
#pragma once

#include <filesystem>
#include <string_view>
#include <utility>

namespace partune::launcher {

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

// A flag that any thread can raise and poll(2) can wait for.
class Event {
 public:
  Event();
  void raise() const;
  void clear() const;
  bool wait(double timeout_s) const;  // whether it is raised
  int fd() const { return descriptor_.get(); }

 private:
  Descriptor descriptor_;
};

// Throws std::system_error for errno.
[[noreturn]] void throw_errno(std::string_view what);

enum class Readers { kAnyone, kOwner };

// Opens a file for appending, creating it and its folder if need be. Throws std::system_error.
Descriptor open_log(const std::filesystem::path& path, bool truncate,
                    Readers readers = Readers::kAnyone);

bool write_all(int fd, std::string_view bytes);

}  // namespace partune::launcher

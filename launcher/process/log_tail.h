// Follows a growing file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

namespace partune::launcher {

class LogTail {
 public:
  // The file need not exist yet.
  explicit LogTail(std::filesystem::path path, std::uint64_t offset_bytes = 0);

  // Hands over what had been appended when the call began, in pieces of bounded size, up to about
  // max_bytes. Returns whether it reached the end.
  bool read(const std::function<void(std::string_view)>& consume,
            std::uint64_t max_bytes = UINT64_MAX);

 private:
  std::filesystem::path path_;
  std::uint64_t offset_bytes_;
};

}  // namespace partune::launcher

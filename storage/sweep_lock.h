// One sweep at a time for a database. The system releases the lock when its holder dies.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace partune::storage {

class SweepLock {
 public:
  // Creates the folder if need be. Throws OpenError, naming the holder, if another process has it.
  explicit SweepLock(const std::filesystem::path& database);
  SweepLock(const SweepLock&) = delete;
  ~SweepLock();

  // "process 123 on node7" while a sweep runs. Not for the holder to call: closing any descriptor
  // of a file drops the process's locks on it.
  static std::optional<std::string> holder(const std::filesystem::path& database);

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
};

}  // namespace partune::storage

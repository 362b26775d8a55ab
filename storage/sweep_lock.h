// One sweep at a time for a database. The holder locks a file beside it, which the system undoes at
// once when the holder dies. On some file systems other nodes cannot see that lock, so the file is
// also a lease: it names the holder, who renews its time every second.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <thread>

namespace partune::storage {

class SweepLock {
 public:
  static constexpr double kLeaseS = 15;

  // Creates the folder if need be. Throws OpenError, naming the holder, if another process has it.
  // If another machine has left a lease, calls `on_wait` with its holder, and waits until the lease
  // is renewed or runs out.
  explicit SweepLock(const std::filesystem::path& database,
                     const std::function<void(const std::string&)>& on_wait = {});
  SweepLock(const SweepLock&) = delete;
  ~SweepLock();

  // "process 123 on node7" while a sweep runs. Not for the holder to call: closing any descriptor
  // of a file drops the process's locks on it.
  static std::optional<std::string> holder(const std::filesystem::path& database);

  // Whether a sweep died at this very place, as opposed to the place that its files were copied
  // from.
  static bool was_abandoned(const std::filesystem::path& database);

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
  std::jthread renewal_;
};

}  // namespace partune::storage

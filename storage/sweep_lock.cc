#include "storage/sweep_lock.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <csignal>
#include <cstring>
#include <fstream>
#include <mutex>
#include <sstream>

#include "storage/records.h"

namespace partune::storage {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kRenewalPeriod{1};
constexpr std::chrono::milliseconds kLeasePollPeriod{100};
// However old a lease looks, this machine's clock may be the one that is wrong.
constexpr double kLeastWatchS = 3;

// A record lock, because it works over NFS and is not inherited by the processes that we start.
constexpr struct flock kWholeFile = {.l_type = F_WRLCK, .l_whence = SEEK_SET};

fs::path lock_path(const fs::path& database) { return database.string() + ".lock"; }

bool is_still_named(int descriptor, const fs::path& path) {
  struct stat opened{};
  struct stat named{};
  return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

double changed_unix_s(const struct stat& file) {
  return file.st_mtim.tv_sec + 1e-9 * file.st_mtim.tv_nsec;
}

// Equal for processes that can see each other's ids; empty if that cannot be told.
std::string process_space() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::error_code unreadable;
  const std::string ids = fs::read_symlink("/proc/self/ns/pid", unreadable);
  const bool is_own_proc = fs::read_symlink("/proc/self", unreadable) == std::to_string(getpid());
  return boot.empty() || ids.empty() || !is_own_proc ? "" : boot + "/" + ids;
}

// When a process started, which tells it from a later one with its id. Empty if it has ended.
std::string start_of(pid_t process) {
  constexpr int kFieldsFromStateToStart = 19;
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", process)), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string field;
  if (!(fields >> field) || field == "Z" || field == "X") return "";
  for (int count = 0; count < kFieldsFromStateToStart; ++count) fields >> field;
  return field;
}

// On a full disk the file stays empty, and its time alone shows that it is held.
bool write_holder(int descriptor) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  struct stat file{};
  fstat(descriptor, &file);
  const std::string note = fmt::format("process {} on {}\n{} {} {} {}\n", getpid(), host.data(),
                                       getpid(), file.st_ino, start_of(getpid()), process_space());
  return write(descriptor, note.data(), note.size()) > 0 && fsync(descriptor) == 0;
}

// What a lock file shows of its holder.
struct Lease {
  enum class Holder { kAlive, kDead, kOutOfSight };
  Holder state = Holder::kOutOfSight;
  std::string holder;
  double renewed_unix_s = 0;
  bool is_copy = false;

  double age_s() const { return std::abs(unix_now_s() - renewed_unix_s); }
};

// Opens the file anew each time, which makes an NFS client ask its server.
std::optional<Lease> read_lease(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return std::nullopt;
  struct flock probe = kWholeFile;
  const bool is_locked = fcntl(descriptor, F_GETLK, &probe) == 0 && probe.l_type != F_UNLCK;
  struct stat file{};
  fstat(descriptor, &file);
  std::array<char, 512> text{};
  const bool has_note = ::read(descriptor, text.data(), text.size() - 1) > 0;
  close(descriptor);

  Lease lease{.holder = "another process", .renewed_unix_s = changed_unix_s(file)};
  std::istringstream note(text.data());
  if (has_note) std::getline(note, lease.holder);
  pid_t process = 0;
  ino_t inode = 0;
  std::string start;
  std::string space;
  lease.is_copy = note >> process >> inode && inode != file.st_ino;
  if (is_locked) {
    lease.state = Lease::Holder::kAlive;
  } else if (note >> start >> space && process > 0 && space == process_space()) {
    if (lease.is_copy || start_of(process) == start) {
      lease.state = lease.is_copy ? Lease::Holder::kDead : Lease::Holder::kAlive;
    } else if (kill(process, 0) == 0 || errno != EPERM) {  // /proc may hide other users' processes
      lease.state = Lease::Holder::kDead;
    }
  }
  return lease;
}

// The lease as it is once its holder has shown itself to be alive or dead; nothing if the file has
// gone meanwhile.
std::optional<Lease> watch(const fs::path& path, const Lease& first) {
  const double wait_s = std::max(kLeastWatchS, SweepLock::kLeaseS - first.age_s());
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(wait_s);
  while (true) {
    std::this_thread::sleep_for(kLeasePollPeriod);
    std::optional<Lease> lease = read_lease(path);
    if (!lease || lease->state != Lease::Holder::kOutOfSight) return lease;
    const bool was_renewed = lease->renewed_unix_s != first.renewed_unix_s;
    if (!was_renewed && std::chrono::steady_clock::now() < end) continue;
    lease->state = was_renewed ? Lease::Holder::kAlive : Lease::Holder::kDead;
    return lease;
  }
}

// A file system without locks leaves it to the lease.
bool is_locked_by_another(int descriptor) {
  return fcntl(descriptor, F_SETLK, &kWholeFile) != 0 && (errno == EACCES || errno == EAGAIN);
}

// False if the file is in the way and cannot be removed. Of two processes that found the same dead
// holder, the second must not remove the first one's new file.
bool remove_dead(const fs::path& path, const Lease& dead) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) return errno == ENOENT || unlink(path.c_str()) == 0;
  struct stat file{};
  const bool is_same = !is_locked_by_another(descriptor) && is_still_named(descriptor, path) &&
                       fstat(descriptor, &file) == 0 && changed_unix_s(file) == dead.renewed_unix_s;
  const bool has_failed = is_same && unlink(path.c_str()) != 0 && errno != ENOENT;
  close(descriptor);
  return !has_failed;
}

std::jthread keep_renewing(int descriptor) {
  // The thread inherits this mask, and so leaves every signal to the threads that await it.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::jthread thread([descriptor](const std::stop_token& stop) {
    std::mutex mutex;
    std::condition_variable_any stopped;
    std::unique_lock lock(mutex);
    while (!stopped.wait_for(lock, stop, kRenewalPeriod, [&] { return stop.stop_requested(); }))
      futimens(descriptor, nullptr);
  });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

}  // namespace

SweepLock::SweepLock(const fs::path& database,
                     const std::function<void(const std::string&)>& on_wait)
    : path_(lock_path(database)) {
  const auto cannot_write = [&](int error_number) {
    return OpenError(fmt::format("cannot write in {}: {}; choose another folder with --sweep_dir",
                                 path_.parent_path().string(), std::strerror(error_number)));
  };
  std::error_code reported_below;
  fs::create_directories(path_.parent_path(), reported_below);
  // Creating a file is exclusive even where locks are not.
  while ((descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) < 0) {
    if (errno != EEXIST) throw cannot_write(errno);
    std::optional<Lease> lease = read_lease(path_);
    if (!lease && (errno != ENOENT || fs::is_symlink(path_))) throw cannot_write(errno);
    if (lease && lease->state == Lease::Holder::kOutOfSight) {
      if (on_wait) on_wait(lease->holder);
      lease = watch(path_, *lease);
    }
    if (!lease) continue;
    if (lease->state == Lease::Holder::kAlive) {
      throw OpenError(fmt::format(
          "{} is in use by a sweep that is already running ({}); wait for it, or give this one "
          "its own --sweep_dir",
          database.string(), lease->holder));
    }
    if (!remove_dead(path_, *lease)) throw cannot_write(EACCES);
  }
  // Whoever has the lock of a file this new is only looking at it.
  while (is_locked_by_another(descriptor_)) std::this_thread::sleep_for(kLeasePollPeriod);
  write_holder(descriptor_);
  renewal_ = keep_renewing(descriptor_);
}

SweepLock::~SweepLock() {
  renewal_ = {};
  if (is_still_named(descriptor_, path_)) unlink(path_.c_str());
  close(descriptor_);
}

bool SweepLock::was_abandoned(const fs::path& database) {
  const std::optional<Lease> lease = read_lease(lock_path(database));
  return lease && !lease->is_copy;
}

std::optional<std::string> SweepLock::holder(const fs::path& database) {
  const std::optional<Lease> lease = read_lease(lock_path(database));
  if (!lease || lease->state == Lease::Holder::kDead) return std::nullopt;
  if (lease->state == Lease::Holder::kOutOfSight && lease->age_s() >= kLeaseS) return std::nullopt;
  return lease->holder;
}

}  // namespace partune::storage

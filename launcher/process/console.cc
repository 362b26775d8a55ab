#include "launcher/process/console.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <thread>

#include "launcher/process/log_tail.h"

namespace partune::launcher {
namespace {

// By the clock, not inotify: closing that takes the kernel longer than starting a job takes us.
constexpr double kBusyIntervalS = 0.02;
constexpr double kIdleIntervalS = 0.25;

// As when a worker launches a job of its own into the same folder: copying would never end.
bool is_our_output(const std::filesystem::path& log) {
  struct stat file{};
  struct stat output{};
  return stat(log.c_str(), &file) == 0 && fstat(STDOUT_FILENO, &output) == 0 &&
         file.st_dev == output.st_dev && file.st_ino == output.st_ino;
}

}  // namespace

struct Console::State {
  Event finishing;
  Event finished;
};

Console::Console(std::filesystem::path log, std::uint64_t offset_bytes)
    : state_(std::make_shared<State>()) {
  if (is_our_output(log)) {
    state_->finished.raise();
    return;
  }
  std::fflush(stdout);
  std::thread([state = state_, tail = LogTail(std::move(log), offset_bytes)]() mutable {
    double interval_s = kBusyIntervalS;
    for (bool last = false; !last;) {
      last = state->finishing.wait(interval_s);
      interval_s = std::min(2 * interval_s, kIdleIntervalS);
      tail.read([&](std::string_view bytes) {
        write_all(STDOUT_FILENO, bytes);
        interval_s = kBusyIntervalS;
      });
    }
    state->finished.raise();
  }).detach();
}

Console::~Console() { finish(); }

const Event& Console::finish() {
  state_->finishing.raise();
  return state_->finished;
}

}  // namespace partune::launcher

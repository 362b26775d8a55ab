#include "launcher/process/signals.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <map>
#include <mutex>
#include <vector>

#include "launcher/deadline.h"
#include "launcher/process/descriptor.h"

namespace partune::launcher {
namespace {

// Never closed, since a handler may still be running on another thread.
int queue_ends[2] = {-1, -1};

void enqueue(int signal) {
  if (signal == SIGPIPE) return;  // the write that caused it fails instead
  const int saved_errno = errno;
  const char number = static_cast<char>(signal);
  [[maybe_unused]] const ssize_t written = write(queue_ends[1], &number, 1);
  errno = saved_errno;
}

}  // namespace

struct SignalQueue::State {
  std::map<int, struct sigaction> previous;

  State() {
    if (queue_ends[0] < 0 && pipe2(queue_ends, O_CLOEXEC | O_NONBLOCK) != 0) {
      throw_errno("cannot watch for signals");
    }
    struct sigaction action{};
    action.sa_handler = enqueue;
    action.sa_flags = SA_RESTART;
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE}) {
      sigaction(signal, nullptr, &previous[signal]);
      const bool under_nohup = signal == SIGHUP && previous[signal].sa_handler == SIG_IGN;
      if (!under_nohup) sigaction(signal, &action, nullptr);
    }
  }

  ~State() {
    for (const auto& [signal, action] : previous) sigaction(signal, &action, nullptr);
  }
};

SignalQueue::SignalQueue() {
  static std::mutex mutex;
  static std::weak_ptr<State> shared;
  const std::lock_guard lock(mutex);
  state_ = shared.lock();
  if (!state_) shared = state_ = std::make_shared<State>();
}

SignalQueue::~SignalQueue() = default;

std::optional<int> SignalQueue::take() {
  char number = 0;
  return read(queue_ends[0], &number, 1) == 1 ? std::optional<int>(number) : std::nullopt;
}

void SignalQueue::wait(std::span<const int> descriptors, double timeout_s) {
  std::vector<pollfd> watched{{queue_ends[0], POLLIN, 0}};
  for (const int fd : descriptors) watched.push_back({fd, POLLIN, 0});
  poll(watched.data(), watched.size(), Deadline(timeout_s).poll_timeout_ms());
}

}  // namespace partune::launcher

// Signals as events, so that none slips in between a check and a wait.
#pragma once

#include <memory>
#include <optional>
#include <span>

namespace partune::launcher {

// While one exists, INT, TERM, HUP, QUIT, USR1 and USR2 are queued instead of ending the process.
// HUP stays ignored under nohup, and PIPE is dropped. Instances may nest, and share one queue.
class SignalQueue {
 public:
  SignalQueue();
  ~SignalQueue();

  std::optional<int> take();

  // Returns when a signal is queued, one of the descriptors is readable, or the time is up.
  void wait(std::span<const int> descriptors, double timeout_s);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace partune::launcher

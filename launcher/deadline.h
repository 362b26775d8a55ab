#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>

namespace partune::launcher {

// A moment on the steady clock.
class Deadline {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Deadline(double from_now_s)
      : time_(Clock::now() + std::chrono::duration_cast<Clock::duration>(
                                 std::chrono::duration<double>(std::min(from_now_s, kNeverS)))) {}
  static Deadline never() { return Deadline(kNeverS); }

  Clock::time_point time() const { return time_; }
  bool passed() const { return Clock::now() >= time_; }
  double left_s() const {
    return std::max(0.0, std::chrono::duration<double>(time_ - Clock::now()).count());
  }
  int poll_timeout_ms() const { return static_cast<int>(std::ceil(std::min(left_s(), 1e6) * 1e3)); }

  auto operator<=>(const Deadline&) const = default;

 private:
  static constexpr double kNeverS = 1e9;
  Clock::time_point time_;
};

}  // namespace partune::launcher

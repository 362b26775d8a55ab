// What those who write a storage::Run and those who read one must agree on.
#pragma once

#include <chrono>
#include <string_view>

namespace partune::tuner {

// The values of storage::Run::ending.
inline constexpr std::string_view kRunFinished = "finished";
inline constexpr std::string_view kRunInterrupted = "interrupted";
inline constexpr std::string_view kRunFailed = "failed";

// The clock of every started_unix_s.
inline double unix_now_s() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace partune::tuner

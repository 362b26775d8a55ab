// One rank's peak memory, and whether it is still rising.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "tuner/observe/digest.h"

namespace partune::tuner {

class MemoryTracker {
 public:
  // The figures of one line, and the rank's steps so far.
  void report(const MemoryPeaks& printed, std::int64_t steps);

  MemoryPeaks peaks(std::int64_t steps) const;

 private:
  // Of one kind of memory.
  class Peak {
   public:
    void report(std::optional<double> mib, std::int64_t steps);
    std::optional<double> mib() const { return mib_; }
    std::optional<bool> is_growing(std::int64_t steps) const;  // nothing without recent reports

   private:
    static constexpr std::int64_t kWindow = 8;

    std::optional<double> mib_;
    std::array<double, kWindow> recent_mib_{};  // after each of the last reports, as a ring
    std::int64_t reports_ = 0;
    std::int64_t steps_at_report_ = 0;
  };

  Peak reserved_;
  Peak allocated_;
};

}  // namespace partune::tuner

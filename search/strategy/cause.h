// Why a trial ended as it did, more finely than its outcome says.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace partune::search {

class Cause {
 public:
  enum Known {
    kNone,  // a plain ok
    kGpuOom,
    kHostOom,
    kDivisibility,
    kParallelDims,
    kBatchSize,
    kSettingMismatch,
    kHardwareFault,
    kAddressInUse,
    kNcclTimeout,
    kTimeout,
    kConnectionLost,
    kCollectiveError,
    kNanLoss,
    kNanGrad,
    kStartup,
    kStalled,
    kTimeLimit,
    kDeviceAssert,
    kImportError,
    kDiskFull,
    kKilled,
    kTerminated,
    kCrash,
    kExitCode,
    kUserError,
    kUnknown,
    kImported,
    kPreempted,
    kSignal,
    kNodeLost,
    kSweepKilled,
    kKeeperKilled,
    kShmFull,
    kAllStepsSkipped,
    kNeedsDownload,
    kUnfinished
  };

  Cause(Known known = kNone);

  static std::optional<Cause> parse(std::string_view name);  // nothing for an unknown name
  static Cause from_record(std::string name);  // keeps an unknown name, to be shown as it is

  const std::string& name() const { return name_; }  // "gpu_oom"; empty for kNone
  bool operator==(const Cause&) const = default;

 private:
  std::string name_;
};

}  // namespace partune::search

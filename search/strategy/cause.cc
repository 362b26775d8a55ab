#include "search/strategy/cause.h"

#include <algorithm>
#include <iterator>

namespace partune::search {
namespace {

// In the order of Cause::Known.
constexpr std::string_view kCauseNames[] = {"",
                                            "gpu_oom",
                                            "host_oom",
                                            "divisibility",
                                            "parallel_dims",
                                            "batch_size",
                                            "setting_mismatch",
                                            "hardware_fault",
                                            "address_in_use",
                                            "nccl_timeout",
                                            "timeout",
                                            "connection_lost",
                                            "collective_error",
                                            "nan_loss",
                                            "nan_grad",
                                            "startup",
                                            "stalled",
                                            "time_limit",
                                            "device_assert",
                                            "import_error",
                                            "disk_full",
                                            "killed",
                                            "terminated",
                                            "crash",
                                            "exit_code",
                                            "user_error",
                                            "unknown",
                                            "imported",
                                            "preempted",
                                            "signal",
                                            "node_lost",
                                            "sweep_killed",
                                            "keeper_killed",
                                            "shm_full",
                                            "all_steps_skipped",
                                            "needs_download",
                                            "unfinished"};
static_assert(std::size(kCauseNames) == Cause::kUnfinished + 1);

}  // namespace

Cause::Cause(Known known) : name_(kCauseNames[known]) {}

std::optional<Cause> Cause::parse(std::string_view name) {
  if (std::ranges::count(kCauseNames, name) == 0) return std::nullopt;
  return from_record(std::string(name));
}

Cause Cause::from_record(std::string name) {
  Cause cause;
  cause.name_ = std::move(name);
  return cause;
}

}  // namespace partune::search

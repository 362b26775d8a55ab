#include "launcher/devices/host_memory.h"

#include <fmt/core.h>

#include <algorithm>

#include "launcher/process/proc_files.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

constexpr char kReserveVariable[] = "PARTUNE_HOST_RESERVE";
constexpr double kReserveShare = 0.05;
constexpr double kLargestReserveMib = 4096;

// The kernel writes "123 kB".
std::optional<double> mib_in_proc(const std::string& file, const char* field) {
  const std::string text = field_in_proc(file, field);
  const std::optional<double> kib = to_double(text.substr(0, text.find(' ')));
  return kib ? std::optional(*kib / 1024) : std::nullopt;
}

}  // namespace

HostMemory::HostMemory(const Environment& environment, const std::filesystem::path& root)
    : file_(root / "proc/meminfo"), available_mib_(mib_in_proc(file_, "MemAvailable").value_or(0)) {
  const double total_mib = mib_in_proc(file_, "MemTotal").value_or(0);
  const double reserve_mib = to_double(lookup(environment, kReserveVariable).value_or(""))
                                 .value_or(std::min(kReserveShare * total_mib, kLargestReserveMib));
  // On a host that is short already, a job may still take half of what is left.
  floor_mib_ = std::clamp(reserve_mib, 0.0, std::max(available_mib_ / 2, 0.0));
}

std::optional<HostMemory::Shortage> HostMemory::shortage() const {
  const std::optional<double> now_mib = mib_in_proc(file_, "MemAvailable");
  if (!now_mib || *now_mib >= floor_mib_) return std::nullopt;
  return Shortage{available_mib_ - *now_mib,
                  fmt::format("the host's available memory fell from {:.0f} to {:.0f} MiB, below "
                              "the reserve of {:.0f} MiB ({})",
                              available_mib_, *now_mib, floor_mib_, kReserveVariable)};
}

double resident_mib(const std::vector<pid_t>& processes) {
  double total = 0;
  for (const pid_t pid : processes)
    total += mib_in_proc(fmt::format("/proc/{}/status", pid), "VmRSS").value_or(0);
  return total;
}

}  // namespace partune::launcher

#include "launcher/devices/nvidia_smi.h"

#include <cstdint>
#include <cstdlib>

#include "launcher/devices/tool_output.h"
#include "launcher/text.h"

namespace partune::launcher {

std::vector<std::vector<std::string>> parse_nvidia_rows(std::string_view output,
                                                        std::size_t columns) {
  std::vector<std::vector<std::string>> rows;
  for (const std::string& line : split(output, '\n')) {
    std::vector<std::string> cells;
    std::string_view rest = line;
    for (std::size_t comma = rest.find(','); cells.size() + 1 < columns && comma < rest.size();
         comma = rest.find(',')) {
      cells.push_back(to_name(rest.substr(0, comma)));
      rest.remove_prefix(comma + 1);
    }
    cells.push_back(to_name(rest));
    if (cells.size() == columns && to_int(cells.front()) >= 0) rows.push_back(std::move(cells));
  }
  return rows;
}

Throttling parse_throttling(const std::string& reasons, std::string_view clock,
                            std::string_view full_clock) {
  constexpr std::uint64_t kPowerCap = 0x4;  // the bits of nvml.h
  constexpr std::uint64_t kSlowdown = 0x8;
  constexpr std::uint64_t kHeat = 0x20 | 0x40;
  constexpr std::uint64_t kPowerBrake = 0x80;
  constexpr double kLeastUsualClock = 0.6;  // a busy card often runs at its power limit
  const std::uint64_t bits = std::strtoull(reasons.c_str(), nullptr, 16);
  Throttling found{"", to_amount(clock).value_or(0), to_amount(full_clock).value_or(0)};
  if ((bits & kHeat) != 0) {
    found.reason = "heat";
  } else if ((bits & (kPowerBrake | kSlowdown)) != 0) {
    found.reason = "a hardware brake";
  } else if ((bits & kPowerCap) != 0 && found.clock_mhz > 0 &&
             found.clock_mhz < kLeastUsualClock * found.full_clock_mhz) {
    found.reason = "its power limit";
  }
  return found;
}

double MigInstance::nominal_mib() const {
  constexpr double kMibPerGb = 1e9 / (1 << 20);
  return to_amount(between(profile, "g.", "gb")).value_or(0) * kMibPerGb;
}

// A line "GPU 0: NAME (UUID: GPU-...)", then "MIG 1g.5gb Device 0: (UUID: MIG-...)" for each.
std::vector<MigInstance> parse_mig_instances(std::string_view listing) {
  std::vector<MigInstance> instances;
  std::string card_uuid;
  for (const std::string& line : split(listing, '\n')) {
    const std::string uuid = to_name(between(line, "(UUID:", ")"));
    if (line.starts_with("GPU ")) card_uuid = uuid;
    const std::optional<int> index = to_int(between(line, "Device", ":"));
    if (!line.starts_with("MIG ") || !index || uuid.empty() || card_uuid.empty()) continue;
    instances.push_back({card_uuid, *index, to_name(between(line, "MIG ", "Device")), uuid});
  }
  return instances;
}

std::optional<double> parse_mig_memory_mib(std::string_view report, int index) {
  while (true) {
    const std::string_view device = between(report, "<mig_device>", "</mig_device>");
    if (device.empty()) return std::nullopt;
    if (to_int(between(device, "<index>", "</index>")) == index) {
      const std::string_view memory = between(device, "<fb_memory_usage>", "</fb_memory_usage>");
      return to_amount(between(memory, "<total>", "</total>"));
    }
    report.remove_prefix(device.data() + device.size() - report.data());
  }
}

}  // namespace partune::launcher

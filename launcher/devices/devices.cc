#include "launcher/devices/devices.h"

#include <fmt/core.h>

#include <algorithm>

#include "launcher/devices/vendor.h"
#include "launcher/log.h"
#include "launcher/options.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

using Vendors = std::vector<std::shared_ptr<const Vendor>>;

constexpr char kBackendVariable[] = "PADDLE_XCCL_BACKEND";

std::vector<std::string> numbered_labels(std::size_t first, std::size_t count) {
  std::vector<std::string> labels(count);
  for (std::string& label : labels) label = std::to_string(first++);
  return labels;
}

Devices devices_of(const std::shared_ptr<const Vendor>& vendor) {
  return {.kind = vendor->kind(),
          .custom = vendor->is_plug_in(),
          .visible_variable = vendor->visible_variable(),
          .vendor = vendor};
}

// The vendors to look for, in order: just one if a variable names it.
Vendors possible_vendors(const Vendor::Machine& machine) {
  if (const std::string backend = machine->variable(kBackendVariable); !backend.empty())
    return {plug_in(machine, backend)};
  const auto xpu = kunlunxin(machine);
  const auto cuda = nvidia(machine);
  const auto rocm = amd(machine);
  const auto npu = ascend(machine);
  const struct {
    const char* variable;
    const std::shared_ptr<const Vendor>& vendor;
    bool is_paddles;  // Paddle's launcher goes by it, even if it is empty or the cards are missing
  } claims[] = {{"XPULINK_VISIBLE_DEVICES", xpu, true},
                {kXpuVariable, xpu, true},
                {kHipVariable, rocm, false},
                {kCudaVariable, cuda, true},
                {kCudaVariable, rocm, true},
                {kCudaVariable, xpu, true},
                {kRocrVariable, rocm, false},
                {kAscendVariable, npu, false}};
  Vendors all{cuda, rocm, xpu, npu};

  // Schedulers and images set the variables of several vendors at once, so the hardware decides.
  Vendors without_hardware;
  for (const auto& [variable, vendor, is_paddles] : claims) {
    if (!machine->environment.contains(variable)) continue;
    if (!is_paddles && machine->variable(variable).empty()) continue;
    if (vendor->is_present()) return {vendor};
    if (is_paddles || std::ranges::none_of(all, &Vendor::is_present))
      without_hardware.push_back(vendor);
  }
  return without_hardware.empty() ? all : Vendors{without_hardware.front()};
}

Devices visible_devices(const Vendor::Machine& machine, bool wanted) {
  const Vendors vendors = possible_vendors(machine);
  for (const auto& vendor : vendors) {
    Devices devices = devices_of(vendor);
    const auto listed = listed_labels(machine->environment, devices.visible_variable);
    const bool is_stray_variable =
        listed && vendors.size() > 1 && !vendor->is_present() &&
        (listed->empty() || std::ranges::any_of(vendors, &Vendor::is_present));
    if (is_stray_variable) continue;
    devices.visible = listed ? vendor->reachable(*listed) : numbered_labels(0, vendor->count());
    if (!devices.visible.empty()) return devices;
    if (!listed) continue;
    if (!wanted) return {};
    throw UsageError(fmt::format("--devices is given, but {}=\"{}\" hides every device; unset it",
                                 devices.visible_variable,
                                 machine->variable(devices.visible_variable)));
  }
  Devices likeliest = devices_of(vendors.front());
  if (!wanted && likeliest.custom) {
    log_warning(fmt::format("found no {} here, so the job runs on the CPU; list the cards in {}",
                            likeliest.kind, likeliest.visible_variable));
  }
  if (!wanted) return {};
  log_warning(
      fmt::format("found no {} here; assuming that those in --devices exist", likeliest.kind));
  return likeliest;
}

void require_distinct(const std::vector<std::string>& labels) {
  for (const std::string& label : labels) {
    if (std::ranges::count(labels, label) > 1)
      throw UsageError(fmt::format("--devices names {} twice; list each device once", label));
  }
}

// Without a list or device files, nothing shows what a rank table's numbers count.
bool selects_by_label(const Devices& devices) {
  return devices.labels_as_written && devices.visible.empty();
}

}  // namespace

Devices find_devices(const Environment& environment, const std::vector<std::string>& wanted,
                     const std::filesystem::path& root) {
  require_distinct(wanted);
  Devices devices =
      visible_devices(std::make_shared<const LocalMachine>(environment, root), !wanted.empty());
  for (const std::string& label : wanted) {
    if (!devices.visible.empty() && std::ranges::count(devices.visible, label) == 0) {
      const bool is_listed = listed_labels(environment, devices.visible_variable).has_value();
      throw UsageError(fmt::format("Device not found: {}. Choose --devices among {}{}", label,
                                   join(devices.visible),
                                   is_listed ? ", or change " + devices.visible_variable : ""));
    }
  }
  devices.selected = wanted.empty() ? devices.visible : wanted;
  return devices;
}

Devices devices_by_label(const Environment& environment, std::vector<std::string> labels) {
  require_distinct(labels);
  const auto machine = std::make_shared<const LocalMachine>(environment, "/");
  const std::string backend = machine->variable(kBackendVariable);
  Devices devices = devices_of(plug_in(machine, backend.empty() ? "npu" : backend));
  devices.labels_as_written = true;
  const std::string& variable = devices.visible_variable;
  const auto listed = listed_labels(environment, variable);
  const std::vector<std::string> present = numbered_labels(0, devices.vendor->count());
  devices.visible = listed.value_or(present);
  // A list that goes beyond the cards here has the host's numbers, as the table does.
  devices.selected =
      has_all(present, devices.visible) ? devices.vendor->labels_of_host_numbers(labels) : labels;
  for (std::size_t at = 0; at < labels.size() && (listed || !present.empty()); ++at) {
    if (std::ranges::count(devices.visible, devices.selected[at]) > 0) continue;
    if (!listed) {
      throw UsageError(
          fmt::format("this node is to use device {}, which is not in /dev; correct the rank "
                      "table, or give this container the device",
                      labels[at]));
    }
    throw UsageError(
        fmt::format("this node is to use device {}, which {}=\"{}\" hides; add {} there, or unset "
                    "the variable",
                    labels[at], variable, machine->variable(variable), devices.selected[at]));
  }
  return devices;
}

std::vector<std::string> device_ids(const Devices& devices,
                                    std::span<const std::string> node_labels, std::size_t first,
                                    std::size_t count) {
  if (!devices.labels_as_written) return numbered_labels(first, count);
  std::vector<std::string> ids(node_labels.begin() + first, node_labels.begin() + first + count);
  if (selects_by_label(devices)) return ids;
  if (!devices.vendor->counts_in_ascending_order()) return numbered_labels(first, count);
  for (std::string& id : ids) {  // the table ties each rank to its card
    id = std::to_string(std::ranges::count_if(
        node_labels, [&](const std::string& label) { return to_int(label) < to_int(id); }));
  }
  return ids;
}

Environment device_variables(const Devices& devices, std::span<const std::string> node_labels,
                             std::size_t first, std::size_t count) {
  if (node_labels.empty()) return {{"PADDLE_DISTRI_BACKEND", "gloo"}};
  Environment variables{
      {devices.selection_variable(), join(device_ids(devices, node_labels, first, count))}};
  if (devices.vendor && !selects_by_label(devices))
    overlay(variables, devices.vendor->narrowing(devices, node_labels));
  if (devices.custom)
    overlay(variables, {{"PADDLE_DISTRI_BACKEND", "xccl"}, {kBackendVariable, devices.kind}});
  return variables;
}

}  // namespace partune::launcher

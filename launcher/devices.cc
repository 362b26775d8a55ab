#include "launcher/devices.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "launcher/log.h"
#include "launcher/options.h"
#include "launcher/process/nvidia_smi.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

Devices gpus() { return {.kind = "gpu", .visible_variable = "CUDA_VISIBLE_DEVICES"}; }
Devices xpus(const char* variable) { return {.kind = "xpu", .visible_variable = variable}; }
Devices custom(const std::string& backend) {
  return {
      .kind = backend, .custom = true, .visible_variable = to_upper(backend) + "_VISIBLE_DEVICES"};
}

std::vector<std::string> numbered(std::size_t first, std::size_t count) {
  std::vector<std::string> labels(count);
  for (std::string& label : labels) label = std::to_string(first++);
  return labels;
}

// Files such as /dev/xpu0, /dev/xpu1.
std::size_t count_device_files(const char* folder, std::string_view stem) {
  std::error_code absent;
  return std::ranges::count_if(std::filesystem::directory_iterator(folder, absent),
                               [&](const auto& entry) {
                                 const std::string name = entry.path().filename();
                                 return name.starts_with(stem) && to_int(name.substr(stem.size()));
                               });
}

std::size_t count_hardware(const std::string& kind) {
  if (kind == "xpu") return count_device_files("/dev", "xpu");
  if (kind == "npu") return count_device_files("/dev", "davinci");
  if (kind != "gpu") return 0;
  if (const auto rows = NvidiaSmi({}).query_gpus("index")) return rows->size();
  std::error_code absent;
  const bool rocm = std::filesystem::exists("/dev/kfd", absent);
  return rocm ? count_device_files("/dev/dri", "renderD") : count_device_files("/dev", "nvidia");
}

// The kinds to look for, in order: just one if a variable names it.
std::vector<Devices> possible_kinds(const Environment& environment) {
  const std::string backend = lookup(environment, "PADDLE_XCCL_BACKEND").value_or("");
  if (!backend.empty()) return {custom(backend)};
  for (const char* variable : {"XPULINK_VISIBLE_DEVICES", "XPU_VISIBLE_DEVICES"}) {
    if (environment.contains(variable)) return {xpus(variable)};
  }
  if (environment.contains("CUDA_VISIBLE_DEVICES")) return {gpus()};
  return {gpus(), xpus("XPU_VISIBLE_DEVICES"), custom("npu")};
}

Devices visible_devices(const Environment& environment, bool wanted) {
  std::vector<Devices> kinds = possible_kinds(environment);
  for (Devices& devices : kinds) {
    const std::string list = lookup(environment, devices.visible_variable).value_or("all");
    if (list != "all") {
      if (list != "-1") devices.visible = split(list);
      if (devices.visible.empty() && wanted) {
        throw UsageError(
            fmt::format("--devices is given, but {}=\"{}\" hides every device; unset it",
                        devices.visible_variable, list));
      }
      return devices.visible.empty() ? Devices{} : devices;
    }
    devices.visible = numbered(0, count_hardware(devices.kind));
    if (!devices.visible.empty()) return devices;
  }
  if (!wanted) return {};
  log_warning(fmt::format("found no {} here; taking --devices on trust", kinds.front().kind));
  return kinds.front();
}

}  // namespace

Devices find_devices(const Environment& environment, const std::vector<std::string>& wanted) {
  Devices devices = visible_devices(environment, !wanted.empty());
  for (const std::string& label : wanted) {
    if (std::ranges::count(wanted, label) > 1) {
      throw UsageError(fmt::format("--devices names {} twice; list each device once", label));
    }
    if (!devices.visible.empty() && std::ranges::count(devices.visible, label) == 0) {
      throw UsageError(fmt::format("Device not found: {}. Choose --devices among {}, or change {}",
                                   label, join(devices.visible), devices.visible_variable));
    }
  }
  devices.selected = wanted.empty() ? devices.visible : wanted;
  return devices;
}

Devices devices_by_label(const std::string& backend, std::vector<std::string> labels) {
  Devices devices = custom(backend);
  devices.selected = std::move(labels);
  devices.labels_as_written = true;
  return devices;
}

std::vector<std::string> device_ids(const Devices& devices,
                                    std::span<const std::string> node_labels, std::size_t first,
                                    std::size_t count) {
  if (!devices.labels_as_written) return numbered(first, count);
  return {node_labels.begin() + first, node_labels.begin() + first + count};
}

Environment device_variables(const Devices& devices, std::span<const std::string> node_labels,
                             std::size_t first, std::size_t count) {
  if (node_labels.empty()) return {{"PADDLE_DISTRI_BACKEND", "gloo"}};
  Environment variables{
      {devices.selection_variable(), join(device_ids(devices, node_labels, first, count))}};
  if (!devices.labels_as_written && !std::ranges::equal(node_labels, devices.visible)) {
    variables[devices.visible_variable] = join(node_labels);
    // Ascend's runtime obeys only its own variable.
    if (devices.kind == "npu") variables["ASCEND_RT_VISIBLE_DEVICES"] = join(node_labels);
  }
  if (devices.custom) {
    overlay(variables, {{"PADDLE_DISTRI_BACKEND", "xccl"}, {"PADDLE_XCCL_BACKEND", devices.kind}});
  }
  return variables;
}

}  // namespace partune::launcher

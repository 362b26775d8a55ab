#include "launcher/launch.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "launcher/process/device_monitor.h"
#include "launcher/process/supervisor.h"
#include "launcher/roles/collective.h"

namespace partune::launcher {
namespace {

void print_workers(const std::vector<Worker>& workers) {
  nlohmann::json list = nlohmann::json::array();
  for (const Worker& worker : workers) {
    list.push_back({{"argv", worker.argv}, {"env", worker.env}, {"log", worker.log.string()}});
  }
  const nlohmann::json plan{{"workers", list}};
  fmt::print("{}\n", plan.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace

JobShape job_shape(const LaunchOptions& options) {
  const std::vector<std::vector<std::string>> shares = local_device_shares(options);
  JobShape shape{.nodes = static_cast<int>(shares.size()), .device_kind = options.devices.kind};
  worker_count(options, shares.front());
  shape.devices_per_node =
      options.nproc_per_node > 0 ? options.nproc_per_node : std::max<int>(shares.front().size(), 1);
  for (const std::vector<std::string>& share : shares) {
    const std::size_t used = std::min<std::size_t>(share.size(), shape.devices_per_node);
    shape.device_labels.insert(shape.device_labels.end(), share.begin(), share.begin() + used);
  }
  return shape;
}

std::vector<Worker> local_workers(const LaunchOptions& options, const CommandForNode& command) {
  return collective_workers(options, local_cluster(options), command);
}

int launch(const LaunchOptions& options, const CommandForNode& command) {
  const std::vector<Worker> workers = local_workers(options, command);
  if (options.dry_run) {
    print_workers(workers);
    return 0;
  }
  SignalQueue signals;
  return supervise(workers, options, signals).exit_code;
}

}  // namespace partune::launcher

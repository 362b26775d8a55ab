#include "launcher/cluster/cluster.h"

#include <fmt/core.h>

#include "launcher/cluster/address.h"
#include "launcher/cluster/ports.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

void require_devices(const LaunchOptions& options, std::size_t workers,
                     const std::vector<std::string>& devices) {
  if (devices.empty() || workers <= devices.size()) return;
  throw UsageError(fmt::format(
      "{} workers need a device each, but there are only {} ({}); lower --nproc_per_node, or set "
      "{} to nothing to run on the CPU",
      workers, devices.size(), join(devices), options.devices.visible_variable));
}

}  // namespace

int worker_count(const LaunchOptions& options, const std::vector<std::string>& devices) {
  require_devices(options, options.nproc_per_node, devices);
  if (options.per_node) return 1;
  return options.nproc_per_node > 0 ? options.nproc_per_node : std::max<int>(devices.size(), 1);
}

Node fresh_node(const LaunchOptions& options, const std::string& address,
                std::vector<std::string> devices) {
  const auto ports = std::make_shared<PortClaims>(options.environment);
  Node node{.address = address, .name = options.pod_name, .port_claims = ports};
  node.candidate = Endpoint{address, ports->claim()}.text();
  for (int left = worker_count(options, devices); left > 0; --left) {
    node.endpoints.push_back(Endpoint{address, ports->claim()}.text());
  }
  node.devices = std::move(devices);
  return node;
}

std::vector<std::vector<std::string>> local_device_shares(const LaunchOptions& options) {
  const std::vector<std::string>& devices = options.devices.selected;
  const std::size_t nodes = std::max(options.simulate_nodes, 1);
  if (nodes == 1 || devices.empty()) return {nodes, devices};
  require_devices(options, nodes * options.nproc_per_node, devices);
  if (options.nproc_per_node == 0 && devices.size() % nodes != 0) {
    throw UsageError(fmt::format("--simulate_nodes {} does not divide the {} devices ({})", nodes,
                                 devices.size(), join(devices)));
  }
  const std::size_t each =
      options.nproc_per_node > 0 ? options.nproc_per_node : devices.size() / nodes;
  std::vector<std::vector<std::string>> shares;
  for (auto first = devices.begin(); shares.size() < nodes; first += each) {
    shares.emplace_back(first, first + each);
  }
  return shares;
}

Cluster local_cluster(const LaunchOptions& options) {
  const std::string address = options.cluster.host.empty() ? kLoopback : options.cluster.host;
  Cluster cluster{.simulated = options.simulate_nodes > 0};
  for (std::vector<std::string>& share : local_device_shares(options)) {
    cluster.nodes.push_back(fresh_node(options, address, std::move(share)));
  }
  return cluster;
}

}  // namespace partune::launcher

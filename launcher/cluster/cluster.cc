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

std::optional<int> fixed_port(const LaunchOptions& options) {
  const std::optional<int> port = port_variable(options.environment, "FLAGS_FIXED_PORT");
  if (!port || options.simulate_nodes > 1) return std::nullopt;  // simulated nodes would collide
  return *port + (options.mode == Mode::kCollective ? std::max(options.cluster.rank, 0) : 0);
}

}  // namespace

int process_count(const LaunchOptions& options, const std::vector<std::string>& devices) {
  require_devices(options, options.nproc_per_node, devices);
  if (options.legacy && options.nproc_per_node > 0 &&
      devices.size() % options.nproc_per_node != 0) {
    throw UsageError(fmt::format("--nproc_per_node {} does not divide the {} devices ({})",
                                 options.nproc_per_node, devices.size(), join(devices)));
  }
  return options.nproc_per_node > 0 ? options.nproc_per_node : std::max<int>(devices.size(), 1);
}

int worker_count(const LaunchOptions& options, const std::vector<std::string>& devices) {
  const int processes = process_count(options, devices);
  return options.per_node ? 1 : processes;
}

Node fresh_node(const LaunchOptions& options, const std::string& address,
                std::vector<std::string> devices) {
  const auto ports = std::make_shared<PortClaims>(options.environment);
  Node node{.address = address, .name = options.pod_name, .port_claims = ports};
  std::optional<int> fixed = fixed_port(options);
  const auto endpoints = [&](int count) {
    std::vector<std::string> list(count);
    for (std::string& endpoint : list)
      endpoint = Endpoint{address, fixed ? (*fixed)++ : ports->claim()}.text();
    return list;
  };
  if (options.mode == Mode::kPs) {
    node.servers = endpoints(options.ps.servers.count.value_or(1));
    node.endpoints = endpoints(options.ps.trainers.count.value_or(1));
    node.gloo_port = ports->claim();
  } else {
    node.candidate = Endpoint{address, ports->claim()}.text();
    node.endpoints = endpoints(worker_count(options, devices));
  }
  node.devices = std::move(devices);
  return node;
}

Node node_from_port(const std::string& address, int first_port, int workers,
                    std::vector<std::string> devices) {
  if (first_port + workers - 1 > kHighestPort) {
    throw UsageError(fmt::format("{} ports from {} on go beyond {}; start lower", workers,
                                 first_port, kHighestPort));
  }
  Node node{.address = address, .devices = std::move(devices)};
  for (int worker = 0; worker < workers; ++worker) {
    node.endpoints.push_back(Endpoint{address, first_port + worker}.text());
  }
  node.candidate = node.endpoints.front();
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
  Cluster cluster;
  if (options.simulate_nodes > 0) cluster.source = Cluster::Source::kSimulated;
  for (std::vector<std::string>& share : local_device_shares(options)) {
    cluster.nodes.push_back(fresh_node(options, address, std::move(share)));
  }
  return cluster;
}

}  // namespace partune::launcher

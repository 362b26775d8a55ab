// PaddleCloud, which describes the job in variables.
#include <fmt/core.h>

#include "launcher/cluster/address.h"
#include "launcher/cluster/ports.h"
#include "launcher/cluster/sources.h"
#include "launcher/settings.h"

namespace partune::launcher {
namespace {

constexpr char kEndpoints[] = "DISTRIBUTED_TRAINER_ENDPOINTS";
constexpr char kPortsEach[] = "TRAINER_PORTS_NUM";

// Node n owns the n-th run of the list, and uses as many as it has workers.
void take_endpoints(Cluster& cluster, const Settings& variables, std::size_t workers) {
  const std::vector<std::string> all = variables.list(kEndpoints);
  const std::size_t nodes = cluster.nodes.size();
  const std::size_t each = *variables.integer(kPortsEach, 1);
  if (all.size() != nodes * each || each < workers) {
    variables.reject(kEndpoints,
                     fmt::format("it must hold the same number of endpoints ({}) for each of the "
                                 "{} nodes, and at least {}, one for each worker",
                                 kPortsEach, nodes, workers));
  }
  auto first = all.begin();
  for (Node& node : cluster.nodes) {
    node.endpoints.assign(first, first + workers);
    for (const std::string& text : node.endpoints) {
      if (parse_endpoint(text).value_or(Endpoint{}).port == 0)
        variables.reject(kEndpoints, "write each as HOST:PORT");
    }
    node.candidate = *first;
    first += each;
  }
}

}  // namespace

std::optional<Cluster> cloud_cluster(const LaunchOptions& options) {
  if (!options.cluster.on_cloud) return std::nullopt;
  const Settings variables(options.environment);
  const std::vector<std::string> hosts = variables.list("PADDLE_TRAINERS");
  const std::vector<std::string>& devices = options.devices.selected;
  const int workers = worker_count(options, devices);
  const bool ports_granted = hosts.size() > 1 && variables.integer(kPortsEach, 1) >= workers;
  const int cloud_port =
      ports_granted ? variables.integer("PADDLE_PORT", 1, kHighestPort).value_or(kFirstPlatformPort)
                    : kFirstPlatformPort;
  const int first_port = options.cluster.given_start_port.value_or(
      port_variable(options.environment, "FLAGS_START_PORT").value_or(cloud_port));
  Cluster cluster{.source = Cluster::Source::kCloud};
  for (const std::string& host : hosts) {
    if (!parse_endpoint(host)) variables.reject("PADDLE_TRAINERS", "list the nodes' addresses");
    cluster.nodes.push_back(node_from_port(host, first_port, workers, devices));
  }
  cluster.self = *variables.integer("PADDLE_TRAINER_ID", 0, hosts.size() - 1);
  if (variables.has(kEndpoints) && !options.cluster.given_start_port)
    take_endpoints(cluster, variables, workers);
  return cluster;
}

}  // namespace partune::launcher

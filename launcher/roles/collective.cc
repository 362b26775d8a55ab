#include "launcher/roles/collective.h"

#include <fmt/core.h>

#include "launcher/cluster/address.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

using std::to_string;

// One worker's position in the job.
struct Seat {
  const Cluster& cluster;
  const std::string& all_endpoints;
  std::size_t world_size = 0;
  std::size_t node_rank = 0;
  std::size_t local_rank = 0;
  std::size_t rank = 0;

  const Node& node() const { return cluster.nodes[node_rank]; }
  std::size_t local_size() const { return node().endpoints.size(); }
  const std::string& master() const { return cluster.nodes.front().candidate; }
};

Environment torchrun_variables(const Seat& seat) {
  const Endpoint master = endpoint_of(seat.master());
  return {{"RANK", to_string(seat.rank)},
          {"LOCAL_RANK", to_string(seat.local_rank)},
          {"WORLD_SIZE", to_string(seat.world_size)},
          {"LOCAL_WORLD_SIZE", to_string(seat.local_size())},
          {"GROUP_RANK", to_string(seat.node_rank)},
          {"GROUP_WORLD_SIZE", to_string(seat.cluster.nodes.size())},
          {"MASTER_ADDR", master.host},
          {"MASTER_PORT", to_string(master.port)}};
}

Environment paddle_variables(const LaunchOptions& options, const Seat& seat) {
  const std::vector<std::string>& devices = seat.node().devices;
  Environment variables = device_variables(options.devices, devices, seat.local_rank,
                                           seat.local_size() == 1 ? devices.size() : 1);
  overlay(variables, {{"PADDLE_MASTER", seat.master()},
                      {"PADDLE_GLOBAL_SIZE", to_string(seat.world_size)},
                      {"PADDLE_TRAINERS_NUM", to_string(seat.world_size)},
                      {"PADDLE_LOCAL_SIZE", to_string(seat.local_size())},
                      {"PADDLE_GLOBAL_RANK", to_string(seat.rank)},
                      {"PADDLE_TRAINER_ID", to_string(seat.rank)},
                      {"PADDLE_LOCAL_RANK", to_string(seat.local_rank)},
                      {"PADDLE_RANK_IN_NODE", to_string(seat.local_rank)},
                      {"PADDLE_NNODES", to_string(seat.cluster.nodes.size())},
                      {"PADDLE_CURRENT_ENDPOINT", seat.node().endpoints[seat.local_rank]},
                      {"PADDLE_TRAINER_ENDPOINTS", seat.all_endpoints},
                      {"PADDLE_AUTO_CLUSTER", options.auto_cluster_config ? "1" : "0"}});
  return variables;
}

}  // namespace

std::vector<Worker> collective_workers(const LaunchOptions& options, const Cluster& cluster,
                                       const CommandForNode& command) {
  std::vector<std::string> endpoints;
  for (const Node& node : cluster.nodes) {
    endpoints.insert(endpoints.end(), node.endpoints.begin(), node.endpoints.end());
  }
  const std::string all_endpoints = join(endpoints);
  std::vector<Worker> workers;
  for (Seat seat{cluster, all_endpoints, endpoints.size()}; seat.node_rank < cluster.nodes.size();
       ++seat.node_rank) {
    if (!cluster.simulated && seat.node_rank != cluster.self) {
      seat.rank += seat.local_size();
      continue;
    }
    Worker base = node_worker(options, seat.node_rank, command);
    base.port_claims = seat.node().port_claims;
    for (seat.local_rank = 0; seat.local_rank < seat.local_size(); ++seat.local_rank, ++seat.rank) {
      Environment variables = paddle_variables(options, seat);
      overlay(variables, torchrun_variables(seat));
      const std::string index = cluster.simulated
                                    ? fmt::format("n{}.c{}", seat.node_rank, seat.local_rank)
                                    : to_string(seat.local_rank);
      base.rank = seat.rank;
      workers.push_back(with_role(base, options, "workerlog." + index, index, variables));
    }
  }
  return workers;
}

}  // namespace partune::launcher

#include "launcher/roles/parameter_server.h"

#include <algorithm>

#include "launcher/cluster/address.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

using std::to_string;

struct Lists {
  std::vector<std::string> servers;
  std::vector<std::string> trainers;
  int gloo_port = 0;
};

Lists whole_job(const LaunchOptions& options, const Cluster& cluster) {
  if (cluster.source == Cluster::Source::kPsLists) {  // in the user's order, not node by node
    return {options.ps.servers.endpoints, options.ps.trainers.endpoints, options.ps.gloo_port};
  }
  Lists lists{.gloo_port = cluster.nodes.front().gloo_port};
  for (const Node& node : cluster.nodes) {
    lists.servers.insert(lists.servers.end(), node.servers.begin(), node.servers.end());
    lists.trainers.insert(lists.trainers.end(), node.endpoints.begin(), node.endpoints.end());
  }
  return lists;
}

}  // namespace

std::vector<Worker> ps_workers(const LaunchOptions& options, const Cluster& cluster,
                               const CommandForNode& command) {
  const Lists job = whole_job(options, cluster);
  const std::string gloo_host =
      job.servers.empty() ? cluster.nodes.front().address : endpoint_of(job.servers.front()).host;
  Environment variables = gloo_variables(options);
  overlay(variables, {{"PADDLE_PSERVERS_IP_PORT_LIST", join(job.servers)},
                      {"PADDLE_TRAINER_ENDPOINTS", join(job.trainers)},
                      {"PADDLE_TRAINERS_NUM", to_string(job.trainers.size())},
                      {"PADDLE_GLOO_HTTP_ENDPOINT", Endpoint{gloo_host, job.gloo_port}.text()}});
  if (cluster.source != Cluster::Source::kPsLists)
    variables["PADDLE_NNODES"] = to_string(cluster.nodes.size());

  const Node& node = cluster.this_node();
  Worker base = node_worker(options, cluster.self, command);
  base.port_claims = node.port_claims;
  std::vector<Worker> workers;
  for (const bool serves : {true, false}) {
    const std::vector<std::string>& all = serves ? job.servers : job.trainers;
    std::size_t index = 0;
    for (const std::string& text : serves ? node.servers : node.endpoints) {
      const Endpoint endpoint = endpoint_of(text);
      base.role = serves ? "server" : "trainer";
      base.rank = std::ranges::find(all, text) - all.begin();
      variables["PADDLE_ROLE"] = variables["TRAINING_ROLE"] = serves ? "PSERVER" : "TRAINER";
      overlay(variables, {{"POD_IP", endpoint.host}, {"PADDLE_PORT", to_string(endpoint.port)}});
      if (!serves) variables["PADDLE_TRAINER_ID"] = to_string(base.rank);
      const std::string log =
          (serves ? "serverlog." : "workerlog.") + log_suffix(cluster, cluster.self, index++);
      workers.push_back(with_role(base, options, log,
                                  log_suffix(cluster, cluster.self, workers.size()), variables));
    }
  }
  return workers;
}

}  // namespace partune::launcher

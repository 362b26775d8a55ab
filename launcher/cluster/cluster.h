// The nodes of a job, wherever the list came from.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "launcher/options.h"

namespace partune::launcher {

struct Node {
  std::string address;
  std::vector<std::string> endpoints;  // "host:port", one a worker (a trainer, in ps mode)
  std::string candidate;               // where the framework's own store goes if this is node 0
  std::vector<std::string> servers;    // ps mode
  int gloo_port = 0;                   // ps mode
  std::string name;                    // its launcher's pod name, if the nodes have met

  // Nodes that meet in a store do not tell each other these:
  std::vector<std::string> devices;
  std::shared_ptr<const void> port_claims;
};

struct Cluster {
  enum class Source {
    kThisMachine,
    kSimulated,  // every node is this launcher's
    kStore,
    kIps,
    kCloud,
    kRankTable,
    kPsLists,
  };

  Source source = Source::kThisMachine;
  std::vector<Node> nodes;  // by rank
  std::size_t self = 0;
  bool shares_log_dir = false;  // with another node, whose files this one must leave alone

  const Node& this_node() const { return nodes.at(self); }
};

// How many training processes a node with these devices has, and how many workers we start there:
// the same, but for --per_node. Both throw UsageError if the devices do not suffice.
int process_count(const LaunchOptions& options, const std::vector<std::string>& devices);
int worker_count(const LaunchOptions& options, const std::vector<std::string>& devices);

// A node of this machine with these devices, on ports that are free now. To run on some of a job's
// nodes or devices, have each of them make one, and put those in a Cluster.
Node fresh_node(const LaunchOptions& options, const std::string& address,
                std::vector<std::string> devices);

// A node whose workers listen on consecutive ports, without asking whether those are free.
Node node_from_port(const std::string& address, int first_port, int workers,
                    std::vector<std::string> devices);

// The devices of each node on this machine: one node, unless they are simulated.
std::vector<std::vector<std::string>> local_device_shares(const LaunchOptions& options);

// This machine alone, on fresh ports.
Cluster local_cluster(const LaunchOptions& options);

}  // namespace partune::launcher

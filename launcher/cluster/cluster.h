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

  // Known only for the nodes on this machine:
  std::vector<std::string> devices;
  std::shared_ptr<const void> port_claims;
};

struct Cluster {
  std::vector<Node> nodes;  // by rank
  std::size_t self = 0;
  bool simulated = false;  // then every node is this launcher's

  const Node& this_node() const { return nodes.at(self); }
};

// How many workers a node with these devices runs. Throws UsageError if the devices are too few.
int worker_count(const LaunchOptions& options, const std::vector<std::string>& devices);

// A node of this machine with these devices, on ports that are free now.
Node fresh_node(const LaunchOptions& options, const std::string& address,
                std::vector<std::string> devices);

// The devices of each node on this machine: one node, unless they are simulated.
std::vector<std::vector<std::string>> local_device_shares(const LaunchOptions& options);

// This machine alone, on fresh ports.
Cluster local_cluster(const LaunchOptions& options);

}  // namespace partune::launcher

#include "launcher/rendezvous/record.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "launcher/text.h"

namespace partune::launcher {
namespace {

using nlohmann::json;

Node node_in(const json& object, Mode mode) {
  Node node{.name = object.at("name")};
  if (mode == Mode::kPs) {
    object.at("servers").get_to(node.servers);
    object.at("trainers").get_to(node.endpoints);
    node.gloo_port = object.at("gloo_port");
    node.address = endpoint_of(node.servers.empty() ? node.endpoints.at(0) : node.servers[0]).host;
  } else {
    node.candidate = object.at("candidate");
    node.endpoints = split(object.at("endpoints").get<std::string>());
    node.address = endpoint_of(node.candidate).host;
  }
  // Only addresses may reach the workers' environment.
  for (const std::string& endpoint : node.servers) endpoint_of(endpoint);
  for (const std::string& endpoint : node.endpoints) endpoint_of(endpoint);
  return node;
}

std::array<unsigned char, 16> address_value(const Record& record) {
  std::array<unsigned char, 16> bytes{};
  if (inet_pton(AF_INET, record.node.address.c_str(), &bytes[12]) != 1) {
    inet_pton(AF_INET6, record.node.address.c_str(), bytes.data());
  }
  return bytes;
}

// Those that asked for a rank get it, and the rest fill the gaps in the order of their keys. When
// an elastic job is short of nodes, the ranks close up.
void place_by_rank(std::vector<Record>& records, int max_nodes) {
  std::ranges::sort(records, {}, [](const Record& record) { return record.entry.key; });
  std::map<int, Record> by_rank;
  for (const Record& record : records) {
    if (record.rank >= max_nodes) {
      throw UsageError(
          fmt::format("{} asks for a rank beyond the job's {} nodes; give each node a "
                      "--rank from 0 to {}",
                      record.label(), max_nodes, max_nodes - 1));
    }
    if (record.rank >= 0 && !by_rank.emplace(record.rank, record).second) {
      throw UsageError(fmt::format(
          "duplicate rank {}: both {} and {} ask for it. Give each node its own --rank, or none; "
          "if "
          "one is a stale record of an earlier launch, start all nodes again with a new --job_id",
          record.rank, by_rank.at(record.rank).label(), record.label()));
    }
  }
  int gap = 0;
  for (const Record& record : records) {
    while (record.rank < 0 && !by_rank.emplace(gap++, record).second) continue;
  }
  std::ranges::transform(by_rank, records.begin(), [](const auto& slot) { return slot.second; });
}

void check_addresses(const std::vector<Record>& records, const ClusterOptions& options) {
  const auto loops_back = [](const Record& record) { return is_loopback(record.node.address); };
  const auto local = std::ranges::find_if(records, loops_back);
  if (local == records.end()) return;
  const bool store_is_here =
      options.master.empty() || is_this_machine(endpoint_of(options.master).host);
  for (const Record& record : records) {
    if (loops_back(record) || (store_is_here && is_this_machine(record.node.address))) continue;
    throw UsageError(fmt::format(
        "{} has a loopback address, which {} cannot reach. Start it with --host and its real "
        "address, or correct its host name in /etc/hosts",
        local->label(), record.label()));
  }
}

}  // namespace

JobKeys::JobKeys(const std::string& job_id) {
  for (const unsigned char letter : job_id) {
    const bool plain =
        std::isalnum(letter) || std::string_view("-._~:@+=,").find(letter) != std::string::npos;
    job_ += plain ? std::string(1, letter) : fmt::format("%{:02X}", letter);
  }
}

std::string Record::label() const {
  return fmt::format("node {} at {}{}", node.name, node.address,
                     rank < 0 ? "" : fmt::format(" (--rank {})", rank));
}

std::string nnodes_text(const ClusterOptions& options) {
  return options.min_nodes == options.max_nodes
             ? std::to_string(options.max_nodes)
             : fmt::format("{}:{}", options.min_nodes, options.max_nodes);
}

std::string record_text(const LaunchOptions& options, const Node& node, int attempt) {
  json record{{"name", node.name},
              {"rank", options.cluster.rank},
              {"dtype", options.devices.custom ? "custom_device" : options.devices.kind},
              {"partune", {{"attempt", attempt}, {"nnodes", nnodes_text(options.cluster)}}}};
  if (options.mode == Mode::kPs) {
    record.update(
        {{"servers", node.servers}, {"trainers", node.endpoints}, {"gloo_port", node.gloo_port}});
  } else {
    record.update({{"replicas", node.endpoints.size()},
                   {"candidate", node.candidate},
                   {"endpoints", join(node.endpoints)}});
  }
  return record.dump();
}

std::optional<Record> parse_record(const StoreEntry& entry, Mode mode) {
  try {
    const json object = json::parse(entry.value);
    Record record{entry, node_in(object, mode), object.at("rank"), object.contains("partune")};
    if (record.partune) record.nnodes = object["partune"].at("nnodes");
    return record;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

void rank_records(std::vector<Record>& records, const LaunchOptions& options) {
  check_addresses(records, options.cluster);
  if (!options.cluster.sort_ip) {
    place_by_rank(records, options.cluster.max_nodes);
  } else if (options.mode != Mode::kPs) {  // Paddle's nodes leave those in the store's order
    std::ranges::stable_sort(records, {}, address_value);
  }
}

}  // namespace partune::launcher

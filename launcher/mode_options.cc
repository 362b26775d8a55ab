#include "launcher/mode_options.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "launcher/cluster/address.h"
#include "launcher/cluster/placement.h"
#include "launcher/cluster/ports.h"
#include "launcher/log.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

constexpr int kEtcdPort = 2379;
constexpr int kMostNodes = 100000;
constexpr double kShortestEtcdWaitS = 3;

bool has_any(const Settings& settings, std::initializer_list<const char*> names) {
  return std::ranges::any_of(names, [&](const char* name) { return settings.has(name); });
}

bool wants_heter(const Settings& settings) {
  return settings.text("run_mode") == "ps-heter" ||
         (!settings.has("run_mode") &&
          has_any(settings, {"heter_workers", "heter_worker_num", "heter_devices"}));
}

std::vector<std::string> endpoint_list(const Settings& settings, const std::string& name,
                                       std::string_view text, bool ports_needed) {
  std::vector<std::string> endpoints = split(text);
  std::set<std::string> seen;
  for (std::string& entry : endpoints) {
    const std::optional<Endpoint> endpoint = parse_endpoint(entry);
    if (!endpoint || (ports_needed && endpoint->port == 0))
      settings.reject(name, "write each entry as HOST:PORT");
    if (endpoint->port != 0 && !seen.insert(entry).second)
      settings.reject(name, "list " + entry + " only once");
  }
  return endpoints;
}

void check_count(const Settings& settings, const std::string& count_name, const RoleOptions& role) {
  if (role.count && !role.endpoints.empty() && *role.count != std::ssize(role.endpoints)) {
    settings.reject(
        count_name,
        fmt::format("the matching list of endpoints has {}; make them agree, or give only the list",
                    role.endpoints.size()));
  }
}

RoleOptions read_role(const Settings& settings, const std::string& list_name,
                      const std::string& count_name, bool legacy) {
  RoleOptions role{endpoint_list(settings, list_name, settings.text(list_name),
                                 !legacy || list_name == "servers"),
                   settings.integer(count_name, 0, kMostWorkers)};
  if (legacy) check_count(settings, count_name, role);
  return role;
}

void read_heter_stages(const Settings& settings, PsOptions& ps) {
  ps.heter_devices = split(settings.text("heter_devices"), ';');
  const std::vector<std::string> lists = split(settings.text("heter_workers"), ';');
  const std::vector<std::string> counts = split(settings.text("heter_worker_num"), ';');
  const std::size_t stages = ps.heter_devices.size();
  const auto fits = [&](const auto& items) { return items.empty() || items.size() == stages; };
  if (stages == 0 || !fits(lists) || !fits(counts) || (lists.empty() && counts.empty())) {
    throw UsageError(
        "ps-heter needs --heter_devices, and --heter_workers or --heter_worker_num, each with one "
        "item per stage and \";\" between them");
  }
  for (std::size_t stage = 0; stage < stages; ++stage) {
    RoleOptions& role = ps.heter_stages.emplace_back();
    if (!lists.empty())
      role.endpoints = endpoint_list(settings, "heter_workers", lists[stage], false);
    if (counts.empty()) continue;
    role.count = to_int(counts[stage]);
    if (role.count < 1 || role.count > kMostWorkers)
      settings.reject("heter_worker_num", "give each stage's size, as in 2;1");
    check_count(settings, "heter_worker_num", role);
  }
}

void read_legacy_roles(const Settings& settings, PsOptions& ps) {
  const bool new_names = !has_any(settings, {"workers", "worker_num"});
  ps.trainers = new_names ? read_role(settings, "trainers", "trainer_num", true)
                          : read_role(settings, "workers", "worker_num", true);
  ps.coordinators = read_role(settings, "coordinators", "coordinator_num", true);
  ps.http_port = settings.integer("http_port", 1, kHighestPort);
  if (wants_heter(settings)) read_heter_stages(settings, ps);
  const auto is_empty = [](const RoleOptions& role) {
    return role.endpoints.empty() && role.count.value_or(0) == 0;
  };
  if (is_empty(ps.servers) || is_empty(ps.trainers)) {
    throw UsageError(
        "the legacy ps mode needs --servers or --server_num, and --workers or --worker_num");
  }
}

void read_master(const Settings& settings, ClusterOptions& cluster) {
  std::string text(trim(settings.text("master")));
  if (text.empty()) return;
  cluster.master_is_etcd = text.starts_with("etcd://");
  if (cluster.master_is_etcd || text.starts_with("http://")) text.erase(0, 7);
  if (text.ends_with('/')) text.pop_back();
  std::optional<Endpoint> endpoint = parse_endpoint(text);
  if (endpoint && endpoint->port == 0 && cluster.master_is_etcd) endpoint->port = kEtcdPort;
  if (endpoint && endpoint->port != 0) {
    cluster.master = endpoint->text();
  } else if (given_node_count(settings) <= 1 && !cluster.master_is_etcd && !settings.has("ips")) {
    // Scripts for several nodes leave the host or the port empty when they run on one.
    log_warning(fmt::format("ignoring {} \"{}\", which is not HOST:PORT; one node needs no master",
                            settings.source("master"), settings.text("master")));
  } else {
    settings.reject("master", "write HOST:PORT or etcd://HOST:PORT");
  }
}

void read_node_counts(const Settings& settings, ClusterOptions& cluster) {
  const std::string text = settings.text("nnodes", "1");
  const std::size_t colon = text.find(':');
  cluster.min_nodes = to_int(text.substr(0, colon)).value_or(0);
  cluster.max_nodes =
      colon == std::string::npos ? cluster.min_nodes : to_int(text.substr(colon + 1)).value_or(0);
  if (cluster.min_nodes < 1 || cluster.max_nodes < cluster.min_nodes ||
      cluster.max_nodes > kMostNodes) {
    settings.reject("nnodes", fmt::format("write N or MIN:MAX, from 1 to {}", kMostNodes));
  }
  if (cluster.min_nodes < cluster.max_nodes && !cluster.master_is_etcd &&
      settings.text("rdzv_backend") != "c10d") {
    log_warning(fmt::format("a range of nodes needs --master etcd://...; waiting for {}",
                            cluster.max_nodes));
    cluster.min_nodes = cluster.max_nodes;
  }
}

void read_ips(const Settings& settings, const LaunchOptions& options, ClusterOptions& cluster) {
  cluster.ips = settings.list("ips");
  for (const std::string& address : cluster.ips) {
    if (parse_endpoint(address).value_or(Endpoint{}).host != address) {
      settings.reject("ips", "list addresses without ports; --start_port sets those");
    }
    if (std::ranges::count(cluster.ips, address) > 1)
      settings.reject("ips", "list " + address + " only once");
  }
  if (!options.legacy && cluster.ips.size() > 1 && std::ranges::count(cluster.ips, kLoopback) > 0) {
    settings.reject("ips", "the other nodes cannot reach 127.0.0.1; list real addresses");
  }
  cluster.start_port = settings.integer("start_port", 0, kHighestPort).value_or(cluster.start_port);
  if (settings.has("start_port") && cluster.start_port > 0)
    cluster.given_start_port = cluster.start_port;
  if (!options.legacy || settings.has("rank_table_file")) return;
  if (cluster.ips.empty()) cluster.ips = {kLoopback};
  const bool free_ports = cluster.ips.size() == 1 && !settings.has("start_port");
  cluster.start_port = port_variable(options.environment, "FLAGS_START_PORT")
                           .value_or(free_ports ? 0 : cluster.start_port);
  if (cluster.ips.size() == 1 && cluster.start_port == 0) cluster.host = cluster.ips.front();
}

void read_host(const Settings& settings, const LaunchOptions& options, ClusterOptions& cluster) {
  const bool from_pod = options.legacy && options.mode == Mode::kPs && !settings.has("host");
  cluster.host =
      from_pod ? lookup(options.environment, "POD_IP").value_or("") : settings.text("host");
  if (cluster.host.empty()) return;
  if (parse_endpoint(cluster.host).value_or(Endpoint{}).host != cluster.host) {
    settings.reject("host", "give this node's address, without a port");
  }
  if (cluster.host.find_first_of(".:") == std::string::npos && !settings.has("local_addr") &&
      std::ranges::count(settings.list("ips"), cluster.host) == 0) {
    log_warning(
        fmt::format("ignoring the host \"{}\", because it has no dot, as Paddle does; give an IP "
                    "address or a full domain name",
                    cluster.host));
    cluster.host.clear();
  }
}

// On etcd Paddle waits for --elastic_timeout, and ten times that for a fixed number of nodes.
double join_timeout_s(const Settings& settings, const LaunchOptions& options,
                      const ClusterOptions& cluster) {
  if (const std::optional<double> given = settings.seconds("join_timeout")) return *given;
  if (!cluster.master_is_etcd && !settings.has("elastic_timeout")) return cluster.join_timeout_s;
  const double wait_s =
      options.elastic.timeout_s * (cluster.min_nodes == cluster.max_nodes ? 10 : 1);
  return std::max(wait_s, kShortestEtcdWaitS);
}

}  // namespace

Mode read_mode(const Settings& settings, bool legacy) {
  std::string name = settings.text("run_mode");
  if (name == "cpuonly") name = "collective";  // the legacy launcher's word, which changes nothing
  if (name != "" && name != "collective" && name != "ps" && name != "ps-heter" &&
      (name != "rpc" || legacy)) {
    settings.reject("run_mode", legacy ? "choose collective, ps or ps-heter"
                                       : "choose collective, ps, ps-heter or rpc");
  }
  if (legacy) {
    if (settings.text("backend", "auto") != "auto" || name == "collective")
      return Mode::kCollective;
    const bool ps_flags =
        has_any(settings, {"servers", "workers", "server_num", "worker_num", "http_port"});
    return name == "ps" || wants_heter(settings) || ps_flags ? Mode::kPs : Mode::kCollective;
  }
  const bool ps = name == "ps" || has_any(settings, {"servers", "trainers"}) ||
                  settings.integer("server_num", 0) > 0 || settings.integer("trainer_num", 0) > 0;
  const Mode mode = ps ? Mode::kPs : name == "rpc" ? Mode::kRpc : Mode::kCollective;
  if (mode == Mode::kCollective || !settings.text("master").starts_with("etcd://")) return mode;
  log_warning(
      "on etcd a job is always collective, as in Paddle; use --master HOST:PORT for ps and rpc");
  return Mode::kCollective;
}

PsOptions read_ps_options(const Settings& settings, Mode mode, bool legacy, bool on_cloud) {
  PsOptions ps;
  ps.with_gloo = settings.text("with_gloo", mode == Mode::kPs && !legacy ? "1" : "0");
  ps.gloo_port = settings.integer("gloo_port", 1, kHighestPort).value_or(ps.gloo_port);
  if (mode != Mode::kPs || on_cloud) return ps;
  ps.servers = read_role(settings, "servers", "server_num", legacy);
  if (legacy) {
    read_legacy_roles(settings, ps);
    return ps;
  }
  ps.trainers = read_role(settings, "trainers", "trainer_num", legacy);
  if (ps.servers.endpoints.empty() != ps.trainers.endpoints.empty()) {
    log_warning(
        "--servers and --trainers work only together, so --server_num and --trainer_num are used "
        "instead");
  }
  if (ps.servers.count == 0 && ps.trainers.count == 0) {
    settings.reject("trainer_num", "a node needs a server or a trainer");
  }
  return ps;
}

ClusterOptions read_cluster_options(const Settings& settings, const LaunchOptions& options) {
  ClusterOptions cluster;
  read_master(settings, cluster);
  read_node_counts(settings, cluster);
  read_host(settings, options, cluster);
  if (options.mode != Mode::kPs) read_ips(settings, options, cluster);
  cluster.rank = std::max(settings.integer("rank", INT_MIN).value_or(-1), -1);
  cluster.sort_ip = settings.boolean("sort_ip");
  cluster.rank_table_file = settings.text("rank_table_file");
  cluster.join_timeout_s = join_timeout_s(settings, options, cluster);
  cluster.heartbeat_timeout_s =
      settings.seconds("heartbeat_timeout").value_or(cluster.heartbeat_timeout_s);
  if (cluster.heartbeat_timeout_s < 1)
    settings.reject("heartbeat_timeout", "give 1 second or more");
  cluster.token = trim(lookup(options.environment, "PARTUNE_TOKEN").value_or(""));
  if (std::ranges::any_of(cluster.token,
                          [](unsigned char letter) { return std::iscntrl(letter); })) {
    throw UsageError("PARTUNE_TOKEN holds a control character; make it one line of text");
  }
  if (options.mode == Mode::kRpc && cluster.master.empty()) {
    throw UsageError("--run_mode rpc needs --master HOST:PORT");
  }

  if (!cluster.master.empty()) {
    if (!cluster.ips.empty())
      log_warning(fmt::format("ignoring --ips, as {} names a master", settings.source("master")));
    if (settings.source("rank_table_file").starts_with("--")) {
      log_warning(fmt::format("ignoring --rank_table_file, as {} names a master",
                              settings.source("master")));
    }
    cluster.ips.clear();
    cluster.rank_table_file.clear();
  }
  return cluster;
}

}  // namespace partune::launcher

#include "launcher/roles/collective.h"

#include <algorithm>

#include "launcher/cluster/address.h"
#include "launcher/cluster/ports.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

using std::to_string;
using Source = Cluster::Source;

// One worker's position in the job.
struct Seat {
  const Cluster& cluster;
  std::size_t world_size = 0;
  std::size_t node_rank = 0;
  std::size_t local_rank = 0;
  std::size_t rank = 0;

  const Node& node() const { return cluster.nodes[node_rank]; }
  bool is_local() const {
    return cluster.source == Source::kSimulated || node_rank == cluster.self;
  }
  std::size_t local_size() const { return node().endpoints.size(); }
  const std::string& endpoint() const { return node().endpoints[local_rank]; }
  const std::string& master() const { return cluster.nodes.front().candidate; }
  std::string suffix() const { return log_suffix(cluster, node_rank, local_rank); }

  // A lone worker gets them all; the legacy launcher always deals them all out.
  std::size_t device_count(const LaunchOptions& options) const {
    return options.legacy || local_size() == 1 ? node().devices.size() / local_size() : 1;
  }

  std::vector<std::string> device_ids(const LaunchOptions& options) const {
    const std::size_t count = node().devices.empty() ? 0 : device_count(options);
    return launcher::device_ids(options.devices, node().devices, local_rank * count, count);
  }
};

std::vector<Seat> all_seats(const Cluster& cluster) {
  std::vector<Seat> seats;
  for (std::size_t node = 0; node < cluster.nodes.size(); ++node) {
    for (std::size_t local = 0; local < cluster.nodes[node].endpoints.size(); ++local) {
      seats.push_back({cluster, 0, node, local, seats.size()});
    }
  }
  for (Seat& seat : seats) seat.world_size = seats.size();
  return seats;
}

template <typename Text>
std::string list_of(const std::vector<Seat>& seats, Text text_of) {
  std::vector<std::string> items(seats.size());
  std::ranges::transform(seats, items.begin(), text_of);
  return join(items);
}

// Asks for each node's command once.
std::vector<Worker> fill_seats(const LaunchOptions& options, const std::vector<Seat>& seats,
                               const CommandForNode& command,
                               const std::function<Worker(const Worker&, const Seat&)>& give_role) {
  std::vector<Worker> workers;
  Worker base;
  for (const Seat& seat : seats) {
    if (!seat.is_local()) continue;
    if (seat.local_rank == 0) base = node_worker(options, seat.node_rank, command);
    base.port_claims = seat.node().port_claims;
    base.rank = seat.rank;
    base.local_rank = seat.local_rank;
    workers.push_back(give_role(base, seat));
    if (options.torchrun.pass_local_rank) pass_local_rank(workers.back(), options);
  }
  return workers;
}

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

// Frameworks take these to mean that all workers have been started, so a wrapper gets none.
Environment torchelastic_variables(const LaunchOptions& options, const Seat& seat) {
  const ElasticOptions& elastic = options.elastic;
  Environment variables{
      {"ROLE_NAME", options.torchrun.role},
      {"ROLE_RANK", to_string(seat.rank)},
      {"ROLE_WORLD_SIZE", to_string(seat.world_size)},
      {"TORCHELASTIC_RUN_ID", options.job_id},
      {"TORCHELASTIC_RESTART_COUNT", to_string(elastic.restarts_so_far)},
      {"TORCHELASTIC_MAX_RESTARTS", to_string(elastic.level >= 0 ? elastic.max_restart : 0)},
      {"TORCHELASTIC_USE_AGENT_STORE", "False"},  // rank 0 serves PyTorch's store
      {"TORCHELASTIC_ERROR_FILE", log_folder(options) / ("error." + seat.suffix() + ".json")}};
  if (!options.environment.contains("TORCH_NCCL_ASYNC_ERROR_HANDLING"))
    variables["TORCH_NCCL_ASYNC_ERROR_HANDLING"] = "1";
  return variables;
}

// A worker that stands for one of a scheduler's tasks must not inherit the first task's numbers.
Environment task_variables(const LaunchOptions& options, const Seat& seat) {
  Environment variables;
  for (const char* name : {"SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK"}) {
    if (options.environment.contains(name)) variables[name] = to_string(seat.rank);
  }
  for (const char* name : {"SLURM_LOCALID", "OMPI_COMM_WORLD_LOCAL_RANK",
                           "OMPI_COMM_WORLD_NODE_RANK", "MPI_LOCALRANKID"}) {
    if (options.environment.contains(name)) variables[name] = to_string(seat.local_rank);
  }
  return variables;
}

// The worker sees only its own device.
Environment virtual_rank_variables(const LaunchOptions& options, const Seat& seat) {
  Environment variables{{"LOCAL_RANK", "0"}};
  const std::span<const std::string> labels = seat.node().devices;
  if (!labels.empty())
    overlay(variables, device_variables(options.devices, labels.subspan(seat.local_rank, 1), 0, 1));
  return variables;
}

// The names that wrapper scripts commonly use, and the PET_ ones that torchrun reads by itself.
Environment wrapper_variables(const LaunchOptions& options, const Seat& seat) {
  const Endpoint master = endpoint_of(seat.master());
  const std::string processes = to_string(process_count(options, seat.node().devices));
  Environment variables{{"GPUS_PER_NODE", processes}};
  for (const std::string prefix : {"", "PET_"}) {
    overlay(variables, {{prefix + "NNODES", to_string(seat.cluster.nodes.size())},
                        {prefix + "NODE_RANK", to_string(seat.node_rank)},
                        {prefix + "NPROC_PER_NODE", processes},
                        {prefix + "MASTER_ADDR", master.host},
                        {prefix + "MASTER_PORT", to_string(master.port)}});
  }
  // A platform's own rendezvous is ours by now, and would lead the wrapper's torchrun to our store.
  if (options.environment.contains("PET_RDZV_ENDPOINT"))
    overlay(variables, {{"PET_RDZV_BACKEND", "static"}, {"PET_RDZV_ENDPOINT", master.text()}});
  return variables;
}

Environment deepspeed_variables(const Seat& seat) {
  return {{"CROSS_RANK", to_string(seat.node_rank)},
          {"CROSS_SIZE", to_string(seat.cluster.nodes.size())},
          {"LOCAL_SIZE", to_string(seat.local_size())}};
}

Environment basic_variables(const LaunchOptions& options, const Seat& seat) {
  const std::size_t count = seat.device_count(options);
  Environment variables =
      device_variables(options.devices, seat.node().devices, seat.local_rank * count, count);
  overlay(variables, {{"PADDLE_TRAINER_ID", to_string(seat.rank)},
                      {"PADDLE_TRAINERS_NUM", to_string(seat.world_size)},
                      {"PADDLE_RANK_IN_NODE", to_string(seat.local_rank)},
                      {"PADDLE_CURRENT_ENDPOINT", seat.endpoint()}});
  return variables;
}

Environment current_variables(const LaunchOptions& options, const Seat& seat) {
  return {{"PADDLE_MASTER", seat.master()},
          {"PADDLE_GLOBAL_SIZE", to_string(seat.world_size)},
          {"PADDLE_LOCAL_SIZE", to_string(seat.local_size())},
          {"PADDLE_GLOBAL_RANK", to_string(seat.rank)},
          {"PADDLE_LOCAL_RANK", to_string(seat.local_rank)},
          {"PADDLE_NNODES", to_string(seat.cluster.nodes.size())},
          {"PADDLE_AUTO_CLUSTER", options.auto_cluster_config ? "1" : "0"}};
}

Environment legacy_variables(const LaunchOptions& options, const Seat& seat) {
  Environment variables = gloo_variables(options);
  const std::string ids = join(seat.device_ids(options));
  variables["PADDLE_LOCAL_DEVICE_IDS"] = ids;
  if (!ids.empty()) variables["FLAGS_selected_accelerators"] = ids;
  if (options.legacy) variables["PADDLE_DISTRI_BACKEND"] = options.legacy_backend;
  return variables;
}

Environment auto_parallel_variables(const LaunchOptions& options, const char* stage) {
  if (options.auto_parallel_config.empty()) return {};
  return {{"PADDLE_AUTO_PARALLEL_CONFIG", options.auto_parallel_config},
          {"PADDLE_AUTO_PARALLEL_STAGE", stage}};
}

}  // namespace

std::vector<Worker> collective_workers(const LaunchOptions& options, const Cluster& cluster,
                                       const CommandForNode& command) {
  const std::vector<Seat> seats = all_seats(cluster);
  const bool legacy_too = options.legacy || cluster.source == Source::kRankTable;
  Environment shared = auto_parallel_variables(options, "run");
  shared["PADDLE_TRAINER_ENDPOINTS"] = list_of(seats, &Seat::endpoint);
  if (legacy_too) {
    shared["PADDLE_WORLD_DEVICE_IDS"] =
        list_of(seats, [&](const Seat& seat) { return join(seat.device_ids(options), ":"); });
  }
  return fill_seats(options, seats, command, [&](const Worker& base, const Seat& seat) {
    Environment variables = shared;
    overlay(variables, basic_variables(options, seat));
    overlay(variables, torchrun_variables(seat));
    if (!options.legacy) overlay(variables, current_variables(options, seat));
    if (legacy_too) overlay(variables, legacy_variables(options, seat));
    const std::string& like = options.torchrun.in_place_of;
    overlay(variables, options.per_node         ? wrapper_variables(options, seat)
                       : like == kLikeDeepspeed ? deepspeed_variables(seat)
                                                : torchelastic_variables(options, seat));
    if (like == kLikePython && seat.world_size == 1)
      variables =
          device_variables(options.devices, seat.node().devices, 0, seat.device_count(options));
    if (like == kLikePython && seat.world_size > 1)
      overlay(variables, task_variables(options, seat));
    if (options.torchrun.virtual_local_rank && !options.per_node)
      overlay(variables, virtual_rank_variables(options, seat));
    return with_role(base, options, "workerlog." + seat.suffix(), seat.suffix(), variables);
  });
}

std::vector<Worker> rpc_workers(const LaunchOptions& options, const Cluster& cluster,
                                const CommandForNode& command) {
  return fill_seats(
      options, all_seats(cluster), command, [&](const Worker& base, const Seat& seat) {
        return with_role(base, options, "workerlog." + to_string(seat.rank), seat.suffix(),
                         {{"PADDLE_MASTER_ENDPOINT", seat.master()},
                          {"PADDLE_WORKER_ENDPOINT", seat.endpoint()},
                          {"PADDLE_TRAINER_ID", to_string(seat.rank)},
                          {"PADDLE_TRAINERS_NUM", to_string(seat.world_size)}});
      });
}

Worker planning_worker(const LaunchOptions& options, const Cluster& cluster,
                       const CommandForNode& command) {
  const auto ports = std::make_shared<PortClaims>(options.environment);
  const std::string endpoint = Endpoint{kLoopback, ports->claim()}.text();
  const std::vector<std::string>& devices = cluster.this_node().devices;
  Environment variables =
      devices.empty() ? Environment{} : device_variables(options.devices, devices, 0, 1);
  variables.emplace("FLAGS_selected_gpus", "0");
  overlay(variables, auto_parallel_variables(options, "tuner"));
  overlay(variables, {{"PADDLE_TRAINERS_NUM", "1"},
                      {"PADDLE_TRAINER_ID", "0"},
                      {"PADDLE_TRAINER_ENDPOINTS", endpoint},
                      {"PADDLE_CURRENT_ENDPOINT", endpoint},
                      {"PADDLE_LOCAL_SIZE", to_string(cluster.this_node().endpoints.size())},
                      {"PADDLE_GLOBAL_SIZE", to_string(all_seats(cluster).size())}});
  Worker worker = node_worker(options, cluster.self, command);
  worker.role = "planning process";
  worker.port_claims = ports;
  const std::string log =
      cluster.shares_log_dir ? "tuner.n" + to_string(cluster.self) + ".log" : "tuner.log";
  return with_role(worker, options, log, "init." + log_suffix(cluster, cluster.self, 0), variables);
}

}  // namespace partune::launcher

#include "launcher/launch.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "launcher/cluster/sources.h"
#include "launcher/devices/device_monitor.h"
#include "launcher/job_files.h"
#include "launcher/log.h"
#include "launcher/process/supervisor.h"
#include "launcher/rendezvous/membership.h"
#include "launcher/roles/collective.h"
#include "launcher/roles/parameter_server.h"

namespace partune::launcher {
namespace {

using Cause = Ending::Cause;
using NodeChange = Ending::NodeChange;

constexpr double kGpuLogPatienceS = 1;

bool plans(const LaunchOptions& options) {
  return !options.auto_parallel_config.empty() && options.tuner_run_mode != TunerRunMode::kRunOnly;
}

bool only_plans(const LaunchOptions& options) {
  return plans(options) && options.tuner_run_mode == TunerRunMode::kTunerOnly;
}

std::vector<Worker> workers_of(const LaunchOptions& options, const Cluster& cluster,
                               const CommandForNode& command) {
  if (only_plans(options)) return {planning_worker(options, cluster, command)};
  if (options.mode == Mode::kRpc) return rpc_workers(options, cluster, command);
  if (options.mode == Mode::kCollective) return collective_workers(options, cluster, command);
  return options.legacy ? legacy_ps_workers(options, cluster, command)
                        : ps_workers(options, cluster, command);
}

Cluster cluster_without_meeting(const LaunchOptions& options) {
  if (std::optional<Cluster> listed = listed_cluster(options)) return std::move(*listed);
  return meets_in_store(options) ? provisional_cluster(options) : local_cluster(options);
}

nlohmann::json describe(const Worker& worker) {
  return {{"argv", worker.argv}, {"env", worker.env}, {"log", worker.log.string()}};
}

void print_dry_run(const LaunchOptions& options, const CommandForNode& command) {
  const Cluster cluster = cluster_without_meeting(options);
  if (cluster.source == Cluster::Source::kStore && cluster.nodes.size() > 1) {
    log_info(
        "a dry run does not contact the other nodes, so they are shown as copies of this one, and "
        "nodeN.invalid stands for an address that is not known yet");
  }
  nlohmann::json plan;
  for (const Worker& worker : workers_of(options, cluster, command))
    plan["workers"].push_back(describe(worker));
  if (plans(options) && !only_plans(options))
    plan["planning"] = describe(planning_worker(options, cluster, command));
  fmt::print("{}\n", filtered(plan.dump(2, ' ', false, nlohmann::json::error_handler_t::replace)));
}

class Launch {
 public:
  Launch(LaunchOptions options, const CommandForNode& command)
      : options_(std::move(options)), command_(command) {
    const std::optional<Cluster> listed = listed_cluster(options_);
    if (!listed && meets_in_store(options_) && !only_plans(options_)) membership_.emplace(options_);
    const bool alone = listed ? listed->nodes.size() == 1 : !meets_in_store(options_);
    // Paddle's nodes, which may share our own store, cannot meet again; torchrun's jobs have none.
    const bool can_meet_again =
        options_.cluster.master_is_etcd || (membership_ && options_.torchrun.in_use);
    if (!alone && !can_meet_again && options_.elastic.level >= 0) {
      log_warning(
          "--elastic_level has no effect here, since several nodes can restart only with --master "
          "etcd://...");
      options_.elastic.level = -1;
    }
  }

  Ending run() {
    ElasticOptions& elastic = options_.elastic;
    Ending ending;
    for (int starts = 1;; ++starts) {
      const bool may_restart = elastic.level >= 0 && elastic.restarts_so_far < elastic.max_restart;
      if (membership_) {
        const bool takes_newcomers = may_restart || !elastic.counts_node_changes;
        const std::optional<Ending> over =
            starts == 1 ? membership_->join(signals_, takes_newcomers)
                        : membership_->rejoin(signals_, takes_newcomers, ending);
        if (over) return *over;
      }
      ending = run_once(membership_ ? membership_->cluster() : cluster_without_meeting(options_));
      const bool curable = ending.cause == Cause::kPeer ||
                           (ending.cause == Cause::kWorkerFailed && elastic.level >= 1);
      if (restarts_freely(ending, may_restart)) {
        log_info("the nodes have changed; starting the workers again");
      } else if (curable && may_restart) {
        ++elastic.restarts_so_far;
        log_warning(fmt::format("restart {} of {}", elastic.restarts_so_far, elastic.max_restart));
      } else {
        return membership_ ? membership_->leave(ending, signals_) : ending;
      }
      options_.log_overwrite = false;  // the reason for the restart is in the logs
      options_.common_variables["PARTUNE_RESTART_COUNT"] = std::to_string(starts);
    }
  }

 private:
  // A job without restarts does not wait for a lost node that it cannot do without.
  bool restarts_freely(const Ending& ending, bool may_restart) const {
    if (ending.cause != Cause::kPeer || ending.node_change == NodeChange::kNone ||
        options_.elastic.counts_node_changes) {
      return false;
    }
    return may_restart || ending.node_change == NodeChange::kCame ||
           std::ssize(membership_->cluster().nodes) > options_.cluster.min_nodes;
  }

  Ending run_once(Cluster cluster) {
    std::vector<Worker> workers = workers_of(options_, cluster, command_);
    cluster.shares_log_dir = files_.shares_log_dir(cluster, workers.front());
    if (cluster.shares_log_dir) workers = workers_of(options_, cluster, command_);
    files_.record(cluster, workers);
    log_info(fmt::format("Job: {}, node {} of {}, workers here: {}, first log: {}", options_.job_id,
                         cluster.self, cluster.nodes.size(), workers.size(),
                         workers.front().log.string()));
    if (!gpu_log_) {
      gpu_log_.emplace(options_.devices, options_.devices.selected, files_.gpu_log(cluster),
                       DeviceMonitor::Purpose::kLogOnly);
    }
    Peers* peers = membership_ ? &*membership_ : nullptr;
    if (plans(options_) && !only_plans(options_)) {
      Ending planned = supervise(std::vector{planning_worker(options_, cluster, command_)},
                                 options_, signals_, peers);
      if (planned.cause != Cause::kCompleted) return planned;
    }
    Ending ending = supervise(workers, options_, signals_, peers);
    if (ending.cause == Cause::kCompleted) gpu_log_->wait_for_first_sample(kGpuLogPatienceS);
    return ending;
  }

  LaunchOptions options_;
  const CommandForNode& command_;
  SignalQueue signals_;
  JobFiles files_{options_};
  std::optional<Membership> membership_;
  std::optional<DeviceMonitor> gpu_log_;
};

}  // namespace

JobShape job_shape(const LaunchOptions& options) {
  const std::vector<std::vector<std::string>> shares = local_device_shares(options);
  const std::optional<Cluster> listed = listed_cluster(options);
  const int machines = listed ? listed->nodes.size() : options.cluster.max_nodes;
  JobShape shape{.nodes = machines * static_cast<int>(shares.size()),
                 .devices_per_node = process_count(options, shares.front()),
                 .has_remote_nodes = machines > 1,
                 .device_kind = options.devices.kind};
  for (const std::vector<std::string>& share : shares) {
    const std::size_t used =
        options.legacy ? share.size() : std::min<std::size_t>(share.size(), shape.devices_per_node);
    shape.device_labels.insert(shape.device_labels.end(), share.begin(), share.begin() + used);
  }
  return shape;
}

std::vector<Worker> local_workers(const LaunchOptions& options, const CommandForNode& command) {
  return collective_workers(options, local_cluster(options), command);
}

int launch(const LaunchOptions& options, const CommandForNode& command) {
  if (options.dry_run) {
    print_dry_run(options, command);
    return 0;
  }
  const int exit_code = Launch(options, command).run().exit_code;
  log_info(fmt::format("Pod {}; Exit code {}", exit_code == 0 ? "completed" : "failed", exit_code));
  return exit_code;
}

}  // namespace partune::launcher

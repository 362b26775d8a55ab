// The launcher's command line, after the environment has had its say.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "launcher/devices/devices.h"
#include "launcher/environment.h"

namespace partune::launcher {

// Bad flags or variables, found before anything ran.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A flag that the caller adds to the launcher's own.
struct ExtraFlag {
  std::string name;        // without dashes
  std::string value_name;  // empty for a switch
  std::string help;
};

constexpr int kMostWorkers = 4096;  // of one role on one machine

enum class Mode { kCollective, kPs, kRpc };

// How the nodes find each other.
struct ClusterOptions {
  std::string master;  // "host:port", without a scheme
  bool master_is_etcd = false;
  int min_nodes = 1;
  int max_nodes = 1;
  int rank = -1;  // negative: any
  bool sort_ip = false;
  std::string host;  // this node's address, if given
  std::vector<std::string> ips;
  int start_port = 6070;                // 0: free ports, for one node of the legacy launcher
  std::optional<int> given_start_port;  // beats the ports of PaddleCloud and rank tables
  bool on_cloud = false;                // PaddleCloud's variables list the nodes
  std::string rank_table_file;
  double join_timeout_s = 900;
  double heartbeat_timeout_s = 15;
  std::string token;  // that the HTTP store demands
};

struct ElasticOptions {
  int level = -1;
  int max_restart = 3;
  double timeout_s = 30;
  int restarts_so_far = 0;          // those that count towards max_restart
  bool counts_node_changes = true;  // as Paddle does, and torchrun does not
};

// Some of a node's workers.
struct RankChoice {
  bool all = false;
  std::vector<int> local_ranks;

  bool has(int local_rank) const { return all || std::ranges::count(local_ranks, local_rank) > 0; }
};

// What the console shows of the workers' stdout, or of their stderr.
struct StreamChoice {
  RankChoice teed;        // shown with a prefix
  RankChoice redirected;  // not shown, unless teed
};

// The launchers whose workers differ from torchrun's.
constexpr std::string_view kLikePython = "python";  // a lone worker is told of no ranks
constexpr std::string_view kLikeDeepspeed = "deepspeed";
constexpr std::string_view kLikeTorchLaunch = "torch.distributed.launch";  // passes --local-rank=N

struct TorchrunOptions {
  bool in_use = false;  // a flag or variable that only torchrun has was given, so its defaults hold
  std::string role = "default";
  bool no_python = false;
  bool run_path = false;
  bool virtual_local_rank = false;
  bool pass_local_rank = false;
  std::string in_place_of;  // empty, or one of the three names above
  StreamChoice output;
  StreamChoice errors;
  RankChoice unfiltered{.all = true};  // the others are never shown
  std::string line_prefix_template = "[${role_name}${local_rank}]:";
};

// One role of a parameter-server job: by its list, its count, or both.
struct RoleOptions {
  std::vector<std::string> endpoints;
  std::optional<int> count;
};

struct PsOptions {
  RoleOptions servers;
  RoleOptions trainers;
  int gloo_port = 6767;
  std::string with_gloo = "1";
  // The legacy launcher's:
  RoleOptions coordinators;
  std::vector<RoleOptions> heter_stages;
  std::vector<std::string> heter_devices;  // one a stage
  std::optional<int> http_port;
};

enum class TunerRunMode { kTunerAndRun, kTunerOnly, kRunOnly };

struct LaunchOptions {
  std::string script;
  bool script_is_module = false;  // -m
  std::vector<std::string> script_args;
  std::string python;
  std::vector<std::string> wrapper;  // a command, such as taskset's, that starts each worker
  std::string log_dir = "log";
  std::string job_id = "default";
  bool log_overwrite = false;
  bool enable_gpu_log = true;
  bool dry_run = false;
  int simulate_nodes = 0;  // 0: off
  double stop_grace_s = 30;
  double failure_grace_s = 3;  // for the others, once a worker has failed

  Mode mode = Mode::kCollective;
  bool legacy = false;
  std::string legacy_backend;  // never "auto"
  Devices devices;
  int nproc_per_node = 0;  // 0: one a device
  bool per_node = false;
  ClusterOptions cluster;
  ElasticOptions elastic;
  PsOptions ps;
  TorchrunOptions torchrun;

  std::string auto_parallel_config;  // the path as given; empty if none
  TunerRunMode tuner_run_mode = TunerRunMode::kTunerAndRun;
  bool auto_cluster_config = false;

  std::string pod_name;                         // this launcher's random name
  std::vector<std::string> words_for_any_node;  // the command line without --host and --rank
  std::vector<std::string> plain_words;  // the flags as typed, without the caller's, and the script
  Environment environment;               // what workers inherit
  Environment common_variables;          // what we set for every worker

  // Every value given for each ExtraFlag that occurred; a switch has one empty value.
  std::map<std::string, std::vector<std::string>> extra;
};

// Nothing if the arguments asked for help, which has then been printed, or if another task of
// the scheduler's launches for this node. Throws UsageError.
std::optional<LaunchOptions> parse_launch_options(std::span<const std::string> args,
                                                  std::span<const ExtraFlag> extra_flags,
                                                  Environment environment);

}  // namespace partune::launcher

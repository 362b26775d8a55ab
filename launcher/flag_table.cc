#include <fmt/core.h>

#include "launcher/flags.h"

namespace partune::launcher {
namespace {

using enum FlagOrigin;

constexpr std::string_view kNoMapping =
    "Paddle's auto-mapping is not supported; use --auto_tuner_json or --auto_parallel_config";
constexpr std::string_view kNoOldElastic =
    "the old elastic launcher is not supported; use --master etcd://HOST:PORT --nnodes MIN:MAX "
    "--elastic_level 1";

constexpr Flag kFlags[] = {
    {"devices", "LIST", "PADDLE_DEVICES",
     "the devices to use; also --gpus, --npus or --xpus (default: all)"},
    {"nproc_per_node", "N", "PADDLE_NPROC_PER_NODE",
     "workers on this node, or auto, cpu or gpu (default: one per device)"},
    {"nnodes", "N|MIN:MAX", "PADDLE_NNODES", "the number of nodes in the job (default 1)"},
    {"master", "HOST:PORT", "PADDLE_MASTER",
     "the address at which the nodes meet, or etcd://HOST:PORT"},
    {"rank", "N", "PADDLE_RANK", "this node's rank (default: assigned when the nodes meet)"},
    {"sort_ip", "BOOL", "PADDLE_SORT_IP", "rank the nodes by their addresses (default false)"},
    {"host", "ADDRESS", "POD_IP", "this node's address (default: found automatically)"},
    {"ips", "LIST", "PADDLE_IPS", "the nodes' addresses in rank order, instead of --master"},
    {"start_port", "PORT", "PADDLE_START_PORT",
     "the first worker's port on each node, with --ips (default 6070)"},
    {"job_id", "NAME", "PADDLE_JOB_ID",
     "tells apart jobs that share a master or etcd (default \"default\")"},
    {"log_dir", "DIR", "PADDLE_LOG_DIR", "the folder for the workers' logs (default \"log\")"},
    {"log_level", "LEVEL", "PADDLE_LOG_LEVEL",
     "debug, info, warning, error or critical (default info)"},
    {"log_overwrite", "BOOL", "PADDLE_LOG_OVERWRITE",
     "overwrite old logs instead of appending to them (default false)"},
    {"enable_gpu_log", "BOOL", "", "log the GPUs' load to JOB_ID.gpu.log (default true)"},
    {"run_mode", "MODE", "PADDLE_RUN_MODE", "collective, ps, ps-heter or rpc (default collective)"},
    {"servers", "LIST", "PADDLE_SERVERS_ENDPOINTS",
     "in ps mode, the HOST:PORT of every parameter server"},
    {"trainers", "LIST", "PADDLE_TRAINERS_ENDPOINTS", "in ps mode, the HOST:PORT of every trainer"},
    {"server_num", "N", "PADDLE_SERVER_NUM",
     "in ps mode, the number of servers on this node (default 1)"},
    {"trainer_num", "N", "PADDLE_TRAINER_NUM",
     "in ps mode, the number of trainers on this node (default 1)"},
    {"gloo_port", "PORT", "PADDLE_GLOO_PORT",
     "gloo's port, with --servers and --trainers (default 6767)"},
    {"with_gloo", "N", "PADDLE_WITH_GLOO", "in ps mode, the value of PADDLE_WITH_GLOO (default 1)"},
    {"elastic_level", "N", "PADDLE_ELASTIC_LEVEL",
     "0 restarts when nodes join or leave, 1 also on failures (default -1)"},
    {"max_restart", "N", "PADDLE_MAX_RESTART",
     "how many times an elastic job may restart (default 3)"},
    {"elastic_timeout", "SECONDS", "PADDLE_ELASTIC_TIMEOUT",
     "how long an elastic job waits for more nodes (default 30)"},
    {"auto_parallel_config", "FILE", "PADDLE_AUTO_PARALLEL_CONFIG",
     "Paddle's auto-parallel configuration file"},
    {"auto_cluster_config", "BOOL", "PADDLE_AUTO_CLUSTER",
     "let Paddle detect the hardware (default false)"},
    {"legacy", "BOOL", "", "behave like paddle.distributed.fleet.launch (default false)"},

    {"python", "PROGRAM", "",
     "the Python interpreter (default: the one on PATH that has the job's framework)", kOurs},
    {"dry_run", "", "", "print this node's workers as JSON, and start nothing", kOurs},
    {"per_node", "", "", "start one process per node, which sees all the node's devices", kOurs},
    {"simulate_nodes", "N", "", "simulate N nodes on this machine", kOurs},
    {"rank_table_file", "FILE", "RANK_TABLE_FILE", "take the nodes from an Ascend rank table",
     kOurs},
    {"pass_local_rank", "", "", "give the script --local_rank=N as its first argument", kOurs},
    {"in_place_of", "NAME", "",
     "set up workers as python, deepspeed or torch.distributed.launch would", kOurs},
    {"wrapper", "WORDS", "", "start each worker behind this command, such as 'taskset -c 0-7'",
     kOurs},
    {"keep_proxy", "", "", "pass http_proxy and https_proxy on to the workers", kOurs},
    {"stop_grace", "SECONDS", "", "the time between TERM and KILL (default 30; 3 after a failure)",
     kOurs},
    {"join_timeout", "SECONDS", "", "how long to wait for the other nodes to join (default 900)",
     kOurs},
    {"heartbeat_timeout", "SECONDS", "",
     "how long a node may be silent before it counts as lost (default 15)", kOurs},

    {"standalone", "", "", "run on this node alone, even under a scheduler", kTorchrun},
    {"node_rank", "N", "", "the same as --rank, with the static backend", kTorchrun},
    {"master_addr", "HOST", "", "the host of --master", kTorchrun},
    {"master_port", "PORT", "", "the port of --master (default 29500)", kTorchrun},
    {"rdzv_backend", "NAME", "", "static, c10d, etcd or etcd-v2 (default static)", kTorchrun},
    {"rdzv_endpoint", "HOST:PORT", "", "the same as --master", kTorchrun},
    {"rdzv_id", "NAME", "", "the same as --job_id", kTorchrun},
    {"rdzv_conf", "LIST", "", "takes join_timeout=SECONDS and last_call_timeout=SECONDS",
     kTorchrun},
    {"local_addr", "ADDRESS", "", "the same as --host", kTorchrun},
    {"max_restarts", "N", "", "how many times to restart all workers after a failure (default 0)",
     kTorchrun},
    {"shutdown_timeout", "SECONDS", "", "the same as --stop_grace", kTorchrun},
    {"signals_to_handle", "LIST", "",
     "only warns if it names a signal that partune does not handle", kTorchrun},
    {"role", "NAME", "", "the value of the workers' ROLE_NAME (default \"default\")", kTorchrun},
    {"no_python", "", "", "run the script directly, not with Python", kTorchrun},
    {"run_path", "", "", "run the script with Python, whatever its name", kTorchrun},
    {"use_env", "", "", "pass the local rank only in LOCAL_RANK, which partune does anyway",
     kTorchrun},
    {"virtual_local_rank", "", "", "show each worker only its own device, and set LOCAL_RANK to 0",
     kTorchrun},
    {"tee", "N", "", "show stdout (1), stderr (2) or both (3) with a rank prefix; also -t",
     kTorchrun},
    {"redirects", "N", "", "keep stdout (1), stderr (2) or both (3) off the console; also -r",
     kTorchrun},
    {"local_ranks_filter", "LIST", "", "the local ranks whose output is shown (default: all)",
     kTorchrun},
    {"monitor_interval", "SECONDS", "", "no effect: exits are seen at once", kTorchrun},
    {"start_method", "NAME", "", "no effect: each worker is a new program", kTorchrun},
    {"event_log_handler", "NAME", "", "no effect: partune loads no plug-ins", kTorchrun},
    {"logs_specs", "NAME", "", "no effect: partune loads no plug-ins", kTorchrun},
    {"numa_binding", "MODE", "", "no effect: use numactl in a wrapper script", kTorchrun},
    {"duplicate_stdout_filters", "LIST", "", "no effect: grep the workers' logs", kTorchrun},
    {"duplicate_stderr_filters", "LIST", "", "no effect: grep the workers' logs", kTorchrun},

    {"backend", "NAME", "", "auto, nccl, bkcl, xccl, heter or gloo", kLegacy},
    {"selected_gpus", "LIST", "", "the same as --devices; also --selected_xpus or --selected_npus",
     kLegacy},
    {"workers", "LIST", "", "in ps mode, the HOST:PORT of every worker", kLegacy},
    {"worker_num", "N", "", "in ps mode, the number of workers in the job", kLegacy},
    {"coordinators", "LIST", "", "in ps mode, the HOST:PORT of every coordinator", kLegacy},
    {"coordinator_num", "N", "", "in ps mode, the number of coordinators in the job", kLegacy},
    {"heter_workers", "LIST;...", "", "in ps-heter mode, the HOST:PORT of each stage's workers",
     kLegacy},
    {"heter_worker_num", "N;...", "", "in ps-heter mode, the number of workers in each stage",
     kLegacy},
    {"heter_devices", "KIND;...", "", "in ps-heter mode, the kind of device of each stage",
     kLegacy},
    {"http_port", "PORT", "", "in ps mode, gloo's port", kLegacy},

    {"enable_auto_mapping", "", "", kNoMapping, kRefused},
    {"cluster_topo_path", "", "", kNoMapping, kRefused},
    {"rank_mapping_path", "", "", kNoMapping, kRefused},
    {"elastic_server", "", "", kNoOldElastic, kRefused},
    {"elastic_pre_hook", "", "", kNoOldElastic, kRefused},
    {"np", "", "", kNoOldElastic, kRefused},
    {"scale", "", "", kNoOldElastic, kRefused},
    {"force", "", "", kNoOldElastic, kRefused},
};

std::string help_line(std::string_view name, std::string_view value_name, std::string_view help) {
  return fmt::format("  {:<28}  {}\n", fmt::format("--{} {}", name, value_name), help);
}

std::string help_lines(FlagOrigin origin) {
  std::string lines;
  for (const Flag& flag : kFlags) {
    if (flag.origin == origin) lines += help_line(flag.name, flag.value_name, flag.help);
  }
  return lines;
}

}  // namespace

std::span<const Flag> launcher_flags() { return kFlags; }

std::string help_text(std::span<const ExtraFlag> extra_flags) {
  std::string extra_lines;
  for (const ExtraFlag& flag : extra_flags) {
    extra_lines += help_line(flag.name, flag.value_name, flag.help);
  }
  return fmt::format(
      "Launches a distributed job, as `python -m paddle.distributed.launch` or torchrun would.\n\n"
      "Usage: partune launch [FLAGS] SCRIPT [ARGS]\n"
      "       partune launch [FLAGS] -m MODULE [ARGS]\n\n"
      "As in Paddle, a PADDLE_* environment variable overrides the matching flag.\n\n"
      "Paddle's flags:\n"
      "{}\n"
      "partune's own flags:\n"
      "{}{}\n"
      "torchrun's flags, which can also be given as PET_* variables:\n"
      "{}\n"
      "Flags that select Paddle's legacy launcher:\n"
      "{}\n"
      "Examples:\n"
      "  partune launch --devices 0,1,2,3 train.py --lr 3e-4\n"
      "  partune launch --master 10.0.0.1:8090 --nnodes 2 train.py\n",
      help_lines(kPaddle), help_lines(kOurs), extra_lines, help_lines(kTorchrun),
      help_lines(kLegacy));
}

}  // namespace partune::launcher

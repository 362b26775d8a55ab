"""Command lines that run under Paddle's launcher and ours, with the differences that we mean.

A difference names its row in docs/from-paddle.md, and gives what Paddle and we each show.
"""

from dataclasses import dataclass, field

N1, N2 = "10.77.0.1", "10.77.0.2"  # the first two machines of a Network
ABSENT = None


@dataclass
class Line:
    """In flags and variables, {node} is 0 or 1, {other} is the other one, {count} is 2 or 3 and
    {address} is the node's."""

    flags: str
    env: dict = field(default_factory=dict)
    nodes: int = 0  # 0: one machine, which has only loopback
    command: str = "worker.py --lr 3e-4"
    differs: dict = field(default_factory=dict)  # {row: {aspect: (Paddle's, ours)}}
    is_another_job: bool = False  # so only the aspects above are compared


def another_job(row, aspects, *args, **options):
    return Line(*args, **options, differs={row: aspects}, is_another_job=True)


def refused(row, *args, **options):
    return another_job(row, {"exit": (0, 2)}, *args, **options)


def lone_endpoint(paddles, ours):
    return dict.fromkeys(["PADDLE_CURRENT_ENDPOINT", "PADDLE_TRAINER_ENDPOINTS"], (paddles, ours))


# On every line: rows, with a pattern of the variables that only Paddle or only we may set.
ONLY_PADDLE_SETS = {"`CUSTOM_DEVICE_ROOT`": "CUSTOM_DEVICE_ROOT"}
ONLY_WE_SET = {"The workers' environment": (
    r"(LOCAL_|GROUP_|ROLE_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT)|ROLE_NAME|TORCHELASTIC_\w+"
    r"|TORCH_NCCL_ASYNC_ERROR_HANDLING|PARTUNE_WORKER")}

FOUR_GPUS = {"CUDA_VISIBLE_DEVICES": "4,5,6,7"}
MEET = f"--master {N1}:8090 --nnodes 2"
CLOUD = {"PADDLE_TRAINERS": f"{N1},{N2}", "POD_IP": "{address}", "PADDLE_TRAINER_ID": "{node}",
         "PADDLE_TRAINERS_NUM": "2", "TRAINER_PORTS_NUM": "2", "PADDLE_PORT": "7100"}
TWO_PORTS_EACH = {"DISTRIBUTED_TRAINER_ENDPOINTS": f"{N1}:7200,{N1}:7201,{N2}:7200,{N2}:7201"}
ONE_PORT_EACH = {"PADDLE_TRAINER_ENDPOINTS": f"{N1}:7200,{N2}:7200"}
THREE_ROLES = {"FLAGS_START_PORT": "7100", "NEIGHBOURS": "3"}
OLD_CLOUD_FLAGS = f"--use_paddlecloud --cluster_node_ips={N1},{N2} --node_ip={{address}}"
FLAGS_WIN = "Flags beside the platform's variables"
LEGACY_PS = {"Legacy ps jobs": {"leads a session": (False, True), "on the console": (False, True)}}


def without(variables, name):
    return {key: value for key, value in variables.items() if key != name}


LINES = {
    # One node
    "no_flags": Line(""),
    "cpu_workers": Line("--nproc_per_node 3 --log_dir out/logs --job_id run7",
                        command="worker.py -- --log_dir x --help 'two words' ''"),
    "all_gpus": Line("--log_overwrite true --log_level ERROR", FOUR_GPUS),
    "one_worker_has_all_gpus": Line("--nproc 1 --enable_gpu_log=no", FOUR_GPUS),
    "some_gpus": Line("--gpus 7,5", FOUR_GPUS, differs={"Some of the devices": {
        "CUDA_VISIBLE_DEVICES": ("4,5,6,7", "7,5"), "FLAGS_selected_gpus": ("3", "0")}}),
    "xpus": Line("--xpus 0,1", {"XPU_VISIBLE_DEVICES": "0,1"}),
    "no_gpus": Line("", {"CUDA_VISIBLE_DEVICES": ""}, differs={"An empty `CUDA_VISIBLE_DEVICES`": {
        "FLAGS_selected_gpus": ("0", ABSENT), "PADDLE_DISTRI_BACKEND": (ABSENT, "gloo"),
        "./log/default.gpu.log": (True, ABSENT)}}),
    "cards_that_a_cpu_build_cannot_use": Line("", {"PATH": "{stand_ins}:/usr/bin:/bin",
                                                   "STAND_IN_GPUS": "../../gpus.json"}),
    "variables_beat_flags": Line("--nproc_per_node 3 --log_dir a", {
        "PADDLE_NPROC_PER_NODE": "2", "PADDLE_LOG_DIR": "b", "PADDLE_JOB_ID": "c",
        "OMP_NUM_THREADS": "4", "http_proxy": "127.0.0.1:9", "PADDLE_ENV_LIMIT_LEN": "20"}),
    "program": Line("--nproc_per_node 2 --run_mode collective", command="python worker.py"),
    "master_without_port": Line("--master 127.0.0.1 --run_mode cpuonly"),
    "master_without_host": Line("--master :8090 --nnodes 1 --rank 0"),
    "start_port": Line("--ips 127.0.0.1 --start_port 7000 --nproc_per_node 2"),
    "fixed_port": Line("--nproc_per_node 2 --rank 0", {"FLAGS_FIXED_PORT": "7000"}),
    "fixed_port_without_rank": Line("", {"FLAGS_FIXED_PORT": "7000"}, differs={
        "`FLAGS_FIXED_PORT` without `--rank`": lone_endpoint("127.0.0.1:6999", "127.0.0.1:7000")}),
    "planning": Line("--nproc_per_node 2 --auto_parallel_config ../../both.json"),
    "planning_alone": Line("--auto_parallel_config ../../tuner_only.json", differs={
        "The log directory": {"./log/default.POD.log": (ABSENT, True)}}),
    "auto_cluster": Line("--auto_cluster_config true", differs={
        "`--auto_cluster_config`": {"PADDLE_AUTO_CLUSTER": ("True", "1")}}),
    "address_of_a_lone_node": Line("", nodes=1, differs={"The node's address": {
        **lone_endpoint(f"{N1}:PORT0", "127.0.0.1:PORT0"),
        "PADDLE_MASTER": (f"{N1}:PORT1", "127.0.0.1:PORT1")}}),
    "a_worker_fails": Line("--nproc_per_node 2", {"FAILING_RANK": "1", "NEIGHBOURS": "2"}, differs={
        "Exit codes": {"exit": (241, 7)}, "The console": {"on the console": (True, False)}}),
    "restarts_without_etcd": Line(
        "--elastic_level 1 --max_restart 1", {"FAILING_RANK": "0"},
        differs={"`--elastic_level 1` without etcd": {"starts": (1, 2),
                                                      "PARTUNE_RESTART_COUNT": (ABSENT, "1")}}),
    "kubernetes": another_job(
        "Slurm's and Kubernetes' variables", {"PADDLE_NNODES": ("1", "2")}, "",
        {"WORLD_SIZE": "2", "RANK": "{node}", "MASTER_ADDR": N1, "MASTER_PORT": "8090"}, nodes=2),
    "gpu_twice": refused("A device listed twice", "--gpus 4,4", env=FOUR_GPUS),
    "unknown_mode": refused("An unknown flag or `--run_mode`", "--run_mode colective"),
    "unknown_flag": refused("An unknown flag or `--run_mode`", "--nprocs=2"),

    # Several nodes
    "master": Line(f"{MEET} --nproc_per_node 2", nodes=2),
    "ranks_and_unlike_nodes": Line(f"{MEET} --rank {{other}} --nproc_per_node {{count}}", nodes=2),
    "sort_ip": Line(f"--master {N2}:8090 --nnodes 2 --sort_ip true", FOUR_GPUS, nodes=2),
    "ips": Line(f"--ips {N2},{N1} --nproc_per_node 2", nodes=2),
    "endpoint_list": Line("", {**ONE_PORT_EACH, "PADDLE_TRAINER_ID": "{other}"}, nodes=2),
    "launch_with_args": Line(f"--ips {N1},{N2}",
                             {**ONE_PORT_EACH, "PADDLE_LAUNCH_WITH_ARGS": "1"}, nodes=2),
    "nnodes_beside_a_list": another_job(FLAGS_WIN, {"PADDLE_NNODES": ("2", "1")}, "--nnodes 1",
                                        ONE_PORT_EACH, nodes=2),
    "missing_from_ips": refused("A node that is not in `--ips`", f"--ips {N2},10.77.0.3", nodes=1),
    "rank_beside_a_trainer_id": refused(FLAGS_WIN, f"{MEET} --rank 0",
                                        {"PADDLE_TRAINER_ID": "{node}"}, nodes=2),

    # PaddleCloud
    "cloud": Line("--nproc_per_node 2", {**CLOUD, **TWO_PORTS_EACH}, nodes=2),
    "cloud_with_unlike_nodes": Line("--nproc_per_node {count}", {**CLOUD, **ONE_PORT_EACH},
                                    nodes=2),
    "cloud_without_endpoints": Line("--nproc_per_node 2", CLOUD, nodes=1),
    "legacy_cloud": Line("--legacy=true --nproc_per_node 2", {**CLOUD, **TWO_PORTS_EACH}, nodes=2),
    "ips_beside_the_cloud": another_job(FLAGS_WIN, {"PADDLE_TRAINERS_NUM": ("2", "1")},
                                        "--legacy=true --ips=127.0.0.1", CLOUD, nodes=1),
    "old_cloud_flags": Line(OLD_CLOUD_FLAGS, CLOUD, nodes=1),
    "old_cloud_flags_with_endpoints": Line(OLD_CLOUD_FLAGS, {**CLOUD, **TWO_PORTS_EACH}, nodes=2),
    "legacy_cloud_without_a_count": Line(
        "--legacy=true", without(CLOUD, "PADDLE_TRAINERS_NUM"), nodes=1,
        differs={"Ports": lone_endpoint("127.0.0.1:6070", "127.0.0.1:PORT0")}),
    "legacy_cloud_without_ports": Line("--legacy=true", without(CLOUD, "TRAINER_PORTS_NUM"),
                                       nodes=1),

    # Other modes
    "ps": Line("--server_num 2 --trainer_num 2"),
    "ps_without_servers": another_job(
        "A count of 0 in ps mode", {"./log/serverlog.0": (True, ABSENT)},
        "--server_num 0 --trainer_num 1"),
    "ps_by_master": Line(f"{MEET} --server_num 1 --trainer_num 1", nodes=2),
    "ps_by_lists": Line(f"--servers {N1}:7000 --trainers {N1}:7001,{N2}:7001", nodes=2),
    "rpc": Line(f"{MEET} --run_mode rpc --rank {{node}} --nproc_per_node 2", nodes=2),
    "legacy": Line("--backend=gloo --nproc_per_node=2", {"FLAGS_START_PORT": "7200"}),
    "legacy_with_a_cpu_build": Line("--legacy=true", FOUR_GPUS),
    "legacy_flag_beside_a_master": Line("--master 127.0.0.1:8090 --selected_gpus=5", FOUR_GPUS),
    "legacy_failure": Line("--legacy=true", {"FAILING_RANK": "0"},
                           differs={"Exit codes": {"exit": (1, 7)}}),
    "legacy_ps": Line("--server_num=1 --worker_num=2", THREE_ROLES, differs=LEGACY_PS),
    "legacy_ps_heter": Line("--server_num=1 --worker_num=1 --heter_worker_num=1 "
                            "--heter_devices=cpu", THREE_ROLES, differs=LEGACY_PS),
}

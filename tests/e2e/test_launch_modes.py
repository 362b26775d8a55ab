"""Each mode's variables and files. Addresses other than loopback appear only in dry runs."""

import json
import re

import pytest

from launching import (EIGHT_GPUS, assert_has, column, envs, files, finish, log_names, logged_env,
                       plan, refusal)
from namespaces import free_port
from support import BINARY

TWO_GPUS = {"CUDA_VISIBLE_DEVICES": "0,1"}
CLOUD = {"PADDLE_TRAINERS": "127.0.0.1,127.0.0.2", "POD_IP": "127.0.0.1", "PADDLE_TRAINER_ID": "0",
         "PADDLE_TRAINERS_NUM": "2", "TRAINER_PORTS_NUM": "2", "PADDLE_PORT": "35789", **TWO_GPUS}
BOTH_LAUNCHERS = pytest.mark.parametrize("legacy", ["--legacy=true", "--legacy=false"])


def test_one_node(partune):
    second = envs(partune, "--devices", "6,7", "--host", "10.0.0.1",
                  env={"CUDA_VISIBLE_DEVICES": "4,5,6,7"})[1]
    assert re.fullmatch("[a-z]{6}", second.pop("POD_NAME"))
    port = second["MASTER_PORT"]
    endpoints = second.pop("PADDLE_TRAINER_ENDPOINTS").split(",")
    assert len({f"10.0.0.1:{port}", *endpoints}) == 3
    assert second == {
        "PADDLE_MASTER": f"10.0.0.1:{port}", "PADDLE_GLOBAL_SIZE": "2", "PADDLE_TRAINERS_NUM": "2",
        "PADDLE_LOCAL_SIZE": "2", "PADDLE_GLOBAL_RANK": "1", "PADDLE_TRAINER_ID": "1",
        "PADDLE_LOCAL_RANK": "1", "PADDLE_RANK_IN_NODE": "1", "PADDLE_NNODES": "1",
        "PADDLE_CURRENT_ENDPOINT": endpoints[1], "PADDLE_AUTO_CLUSTER": "0",
        "CUDA_VISIBLE_DEVICES": "6,7", "FLAGS_selected_gpus": "1", "OMP_NUM_THREADS": "1",
        "PADDLE_LOG_DIR": f"{partune.folder}/log", "PARTUNE_WORKER": "1",
        "PADDLE_BACKUP_ENV_PATH": f"{partune.folder}/log/backup_env.1.json",
        "RANK": "1", "LOCAL_RANK": "1", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2",
        "ROLE_NAME": "default", "ROLE_RANK": "1", "ROLE_WORLD_SIZE": "2",
        "TORCHELASTIC_RUN_ID": "default", "TORCHELASTIC_USE_AGENT_STORE": "False",
        "TORCHELASTIC_RESTART_COUNT": "0", "TORCHELASTIC_MAX_RESTARTS": "0",
        "TORCHELASTIC_ERROR_FILE": f"{partune.folder}/log/error.1.json",
        "TORCH_NCCL_ASYNC_ERROR_HANDLING": "1",
        "GROUP_RANK": "0", "GROUP_WORLD_SIZE": "1", "MASTER_ADDR": "10.0.0.1", "MASTER_PORT": port}


def test_files_of_one_node(partune):
    partune.run("launch", "--job_id", "test1", "--devices", "0,1,2", "env",
                env={**EIGHT_GPUS, "OMP_NUM_THREADS": "4"})
    log = partune.folder / "log"
    assert files(log) == ["test1.POD.log", "workerlog.0", "workerlog.1", "workerlog.2"]
    seen = logged_env(log / "workerlog.2")
    assert_has(seen, PADDLE_GLOBAL_RANK="2", PADDLE_LOCAL_SIZE="3", OMP_NUM_THREADS="4")
    assert logged_env(log / "envlog.2") == seen
    with open(seen.pop("PADDLE_BACKUP_ENV_PATH")) as backup:
        assert json.load(backup) == seen
    private = [*log.glob("*env*"), *log.glob("test1.??????.log")]
    assert [path.stat().st_mode & 0o777 for path in private] == [0o600] * 7


def test_long_endpoint_lists_go_only_to_the_backup(partune):
    partune.run("launch", "--nproc_per_node", 2, "env", env={"PADDLE_ENV_LIMIT_LEN": "20"})
    assert "PADDLE_TRAINER_ENDPOINTS" not in logged_env(partune.folder / "log/workerlog.0")
    backup = json.loads((partune.folder / "log/backup_env.0.json").read_text())
    assert backup["PADDLE_TRAINER_ENDPOINTS"].count(",") == 1


def test_by_ips(partune):
    workers = plan(partune, "--ips", "10.0.0.1, 10.0.0.2", "--host", "10.0.0.2", "--nnodes", 5,
                   "t.py", env=TWO_GPUS)
    assert log_names(workers) == ["workerlog.0", "workerlog.1"]
    assert_has(workers[1]["env"], PADDLE_MASTER="10.0.0.1:6070", PADDLE_GLOBAL_SIZE="4",
               PADDLE_TRAINER_ID="3", PADDLE_LOCAL_RANK="1", PADDLE_NNODES="2", GROUP_RANK="1",
               PADDLE_CURRENT_ENDPOINT="10.0.0.2:6071", FLAGS_selected_gpus="1", MASTER_PORT="6070",
               PADDLE_TRAINER_ENDPOINTS="10.0.0.1:6070,10.0.0.1:6071,10.0.0.2:6070,10.0.0.2:6071")


@pytest.mark.parametrize("count, devices", [(1, ["0,1"]), (2, ["0", "1"])])
def test_nproc_per_node_by_ips(partune, count, devices):
    workers = envs(partune, "--ips=127.0.0.1", f"--nproc_per_node={count}",
                   env={**TWO_GPUS, "PADDLE_START_PORT": "35789"})
    assert column(workers, "FLAGS_selected_gpus") == devices
    assert column(workers, "PADDLE_CURRENT_ENDPOINT") == [
        f"127.0.0.1:{35789 + index}" for index in range(count)]


def test_simulated_nodes(partune):
    workers = plan(partune, "--simulate_nodes", 2, "t.py", "--output_dir", "out", env=EIGHT_GPUS)
    sixth = workers[5]
    assert (log_names(workers)[5], sixth["argv"][-1]) == ("workerlog.n1.c1", "out/node_1")
    assert_has(sixth["env"], PADDLE_GLOBAL_SIZE="8", PADDLE_LOCAL_SIZE="4", PADDLE_NNODES="2",
               PADDLE_TRAINER_ID="5", PADDLE_RANK_IN_NODE="1", GROUP_RANK="1")
    for rank, worker in enumerate(workers):
        env = worker["env"]
        cards = env["CUDA_VISIBLE_DEVICES"].split(",")
        assert cards[int(env["FLAGS_selected_gpus"])] == cards[int(env["LOCAL_RANK"])] == str(rank)
    assert len(set(sixth["env"]["PADDLE_TRAINER_ENDPOINTS"].split(","))) == 8
    assert "does not divide" in refusal(partune, "--simulate_nodes", 3, "t.py", env=EIGHT_GPUS)
    assert len(envs(partune, "--simulate_nodes", 2, "--nproc_per_node", 3)) == 6


@pytest.mark.parametrize("given, expected", [
    ([], []), (["--output_dir"], ["--output_dir"]),
    (["--output_dir=x/"], ["--output_dir=x/node_1"]),
    (["--output_dir_2", "x"], ["--output_dir_2", "x"])])
def test_output_directories_of_simulated_nodes(partune, given, expected):
    assert plan(partune, "--simulate_nodes", 2, "t.py", *given)[1]["argv"][3:] == expected


def test_per_node(partune):
    [only] = envs(partune, "--per_node", "--ips", "10.0.0.1,10.0.0.2", "--host", "10.0.0.2",
                  "--devices", "2,3,4", env=EIGHT_GPUS)
    assert_has(only, CUDA_VISIBLE_DEVICES="2,3,4", FLAGS_selected_gpus="0,1,2", NNODES="2",
               NODE_RANK="1", NPROC_PER_NODE="3", PET_NPROC_PER_NODE="3", MASTER_ADDR="10.0.0.1")


def test_a_launch_inside_a_worker_is_its_own_job(partune):
    result = partune.run("launch", "--nproc_per_node", 2, BINARY, "launch", "--log_dir", "inner",
                         "sh", "-c", "echo size $WORLD_SIZE in $PADDLE_LOG_DIR",
                         env={"PADDLE_NPROC_PER_NODE": "3"})
    assert f"size 1 in {partune.folder}/inner\n" in result.stdout
    same_folder = partune.run("launch", BINARY, "launch", "sh", "-c", "echo once; sleep 0.2")
    assert same_folder.stdout.count("once") == 1


@pytest.mark.parametrize("flag", ["--legacy=true", "--use_paddlecloud", "--selected_gpus=0,1"])
def test_paddle_cloud(partune, flag):
    workers = envs(partune, flag, "--gpus=0,1", env=CLOUD)
    assert column(workers, "PADDLE_TRAINER_ID") == column(workers, "FLAGS_selected_gpus") == \
        ["0", "1"]
    assert_has(workers[1], PADDLE_TRAINERS_NUM="4", PADDLE_WORLD_DEVICE_IDS="0,1,0,1",
               PADDLE_GLOBAL_RANK=None,
               PADDLE_TRAINER_ENDPOINTS="127.0.0.1:35789,127.0.0.1:35790,"
                                        "127.0.0.2:35789,127.0.0.2:35790")
    too_few_ports = envs(partune, flag, env={**CLOUD, "TRAINER_PORTS_NUM": "1"})
    assert too_few_ports[0]["PADDLE_CURRENT_ENDPOINT"] == "127.0.0.1:6170"


def test_paddle_cloud_with_its_endpoints(partune):
    env = {**CLOUD, "POD_IP": "127.0.0.2", "PADDLE_TRAINER_ID": "1",
           "DISTRIBUTED_TRAINER_ENDPOINTS": ",".join(
               f"127.0.0.{node}:{port}" for node in (1, 2) for port in (1, 2, 3))}
    assert "each of the 2 nodes" in refusal(partune, "--legacy=true", "t.py", env=env)
    result = partune.run("launch", "--dry_run", "--legacy=true", "--host=10.0.0.7", "t.py",
                         env={**env, "TRAINER_PORTS_NUM": "3"})
    assert_has(json.loads(result.stdout)["workers"][1]["env"], PADDLE_TRAINER_ID="3",
               PADDLE_TRAINER_ENDPOINTS="127.0.0.1:1,127.0.0.1:2,127.0.0.2:1,127.0.0.2:2")
    assert re.search("POD_IP.*--host", result.stderr)


def test_flags_beat_paddle_clouds_nodes_and_ports(partune):
    assert column(envs(partune, "--legacy=true", "--ips=127.0.0.1", env=CLOUD),
                  "PADDLE_TRAINERS_NUM") == ["2", "2"]
    old = ["--use_paddlecloud", "--cluster_node_ips=127.0.0.1,127.0.0.2", "--node_ip=127.0.0.1"]
    for flags, env in [(["--legacy=true", "--start_port=7000"], {}),
                       ([*old, "--started_port=7000"], {}), (old, {"FLAGS_START_PORT": "7000"})]:
        assert_has(envs(partune, *flags, env={**CLOUD, **env})[0],
                   PADDLE_CURRENT_ENDPOINT="127.0.0.1:7000", PADDLE_TRAINERS_NUM="4")


@pytest.mark.parametrize("flags, env, workers, words", [
    ([], {}, "2", 'give --ips "$PADDLE_TRAINERS"'),
    ([], {"DISTRIBUTED_TRAINER_ENDPOINTS": "127.0.0.1:9,127.0.0.2:9"}, "4", "legacy launcher"),
    (["--ips=127.0.0.2,127.0.0.3"], {"POD_IP": "127.0.0.2"}, "4", "legacy launcher"),
    (["--legacy=true"], {"TRAINER_PORTS_NUM": ""}, "2", "TRAINER_PORTS_NUM")])
def test_one_line_says_that_paddle_clouds_list_is_unused(partune, flags, env, workers, words):
    result = partune.run("launch", "--dry_run", *flags, "t.py", env={**CLOUD, **env})
    assert json.loads(result.stdout)["workers"][0]["env"]["WORLD_SIZE"] == workers
    [line] = [line for line in result.stderr.splitlines() if "PADDLE_TRAINERS" in line]
    assert "PADDLE_TRAINERS is not used" in line and words in line


def test_cloud_nodes_with_one_endpoint_each_meet_in_the_store(partune):
    port = free_port()
    cloud = {"PADDLE_TRAINERS": "127.0.0.2,127.0.0.3",
             "DISTRIBUTED_TRAINER_ENDPOINTS": f"127.0.0.2:{port},127.0.0.3:{port}"}
    nodes = [partune.start("launch", "--log_dir", node, "--nproc_per_node", node + 2, "sh", "-c",
                           "echo $PADDLE_TRAINER_ID/$PADDLE_TRAINERS_NUM >> seen",
                           env={**cloud, "POD_IP": f"127.0.0.{node + 2}",
                                "PADDLE_TRAINER_ID": str(node)})
             for node in (0, 1)]
    for node in nodes:
        finish(node)
    seen = (partune.folder / "seen").read_text().split()
    assert sorted(seen) == [f"{rank}/5" for rank in range(5)]


def test_a_flag_that_beats_the_platform_says_so(partune):
    env = {"PADDLE_TRAINER_ENDPOINTS": "127.0.0.2:9,127.0.0.3:9", "PADDLE_TRAINER_ID": "1"}
    for flag, words in [("--nnodes=1", "so this node runs a job of its own"),
                        ("--nnodes=3", "--nnodes 3 overrides PADDLE_TRAINER_ENDPOINTS"),
                        ("--ips=127.0.0.1", "--ips overrides PADDLE_TRAINER_ENDPOINTS"),
                        ("--rank=0", "--rank 0 overrides PADDLE_TRAINER_ID=1")]:
        assert words in partune.run("launch", "--dry_run", flag, "t.py", env=env).stderr


def rank_table(*servers):
    ranks = iter(range(100))
    return {"status": "completed", "version": "1.0", "server_count": str(len(servers)),
            "server_list": [{"server_id": address, "device": [
                {"device_id": str(device), "device_ip": "192.1.0.1", "rank_id": str(next(ranks))}
                for device in devices]} for address, devices in servers]}


@BOTH_LAUNCHERS
def test_rank_table_of_one_server(partune, legacy):
    partune.write("table.json", rank_table(("127.0.0.1", [0, 1])))
    workers = envs(partune, legacy, "--run_mode=collective", env={"RANK_TABLE_FILE": "table.json"})
    for index, worker in zip("01", workers, strict=True):
        assert_has(worker, FLAGS_selected_npus=index, FLAGS_selected_accelerators=index,
                   PADDLE_LOCAL_DEVICE_IDS=index, PADDLE_WORLD_DEVICE_IDS="0,1",
                   PADDLE_CURRENT_ENDPOINT=f"127.0.0.1:617{index}")


@BOTH_LAUNCHERS
def test_each_server_of_a_rank_table_has_its_own_devices(partune, legacy):
    table = rank_table(("10.0.0.1", [0, 1, 2]), ("10.0.0.2", [4, 6]))
    partune.write("t.json", json.dumps(table).encode("utf-8-sig"))
    for flags, env in [(["--host", "10.0.0.2"], {}), ([], {"PADDLE_TRAINER_ID": "1"})]:
        workers = envs(partune, legacy, "--rank_table_file", "t.json", *flags, env=env)
        assert column(workers, "FLAGS_selected_npus") == ["4", "6"]
        assert_has(workers[1], PADDLE_TRAINER_ID="4", PADDLE_TRAINERS_NUM="5",
                   PADDLE_WORLD_DEVICE_IDS="0,1,2,4,6", RANK_TABLE_FILE="t.json")


def test_a_rank_table_in_utf16_is_refused_with_the_cause(partune):
    partune.write("t.json", json.dumps(rank_table(("127.0.0.1", [0]))).encode("utf-16"))
    partune.write("a.py", "")
    refused = partune.run("launch", "--dry_run", "--rank_table_file", "t.json", "a.py", expect=2)
    assert "but UTF-16 or binary; save it as UTF-8" in refused.stderr


def test_flags_beat_a_rank_table_in_the_environment(partune):
    def first(*flags):
        return envs(partune, "--host=10.0.0.1", *flags, env={"RANK_TABLE_FILE": "t.json"})[0]
    partune.write("t.json", rank_table(("10.0.0.1", [0]), ("10.0.0.2", [0])))
    assert first("--nnodes=1")["WORLD_SIZE"] == first("--ips=10.0.0.1")["WORLD_SIZE"] == "1"
    assert_has(first("--nnodes=2", "--start_port=7000"), FLAGS_selected_npus="0",
               PADDLE_TRAINER_ENDPOINTS="10.0.0.1:7000,10.0.0.2:7000")


def test_flags_beat_the_devices_of_a_rank_table_in_the_environment(partune):
    partune.write("t.json", rank_table(("10.0.0.1", [0, 1, 2]), ("10.0.0.2", [0, 1, 2])))
    env = {"RANK_TABLE_FILE": "t.json", "PADDLE_TRAINER_ID": "1"}
    for flag, devices in [("--devices=2", ["2"]), ("--nproc_per_node=2", ["0", "1"])]:
        workers = envs(partune, flag, env=env)
        assert column(workers, "FLAGS_selected_npus") == devices
        assert_has(workers[0], RANK=str(len(devices)), WORLD_SIZE=str(2 * len(devices)))
    assert "only 3" in refusal(partune, "--nproc_per_node=4", "t.py", env=env)


def test_rank_table_on_model_arts(partune):
    partune.write("t.json", rank_table(("10.0.0.9", [0])))
    [worker] = envs(partune, env={
        "RANK_TABLE_FILE": "t.json", "FLAGS_MODELARTS": "1", "DLS_TASK_NUMBER": "2",
        "VC_CUSTOM0_HOSTS": "10.0.0.1", "VC_CUSTOM1_HOSTS": "10.0.0.2", "PADDLE_TRAINER_ID": "1"})
    assert_has(worker, PADDLE_TRAINER_ENDPOINTS="10.0.0.1:6170,10.0.0.2:6170", RANK="1")


@pytest.mark.parametrize("content, message", [
    ("{", "not valid JSON"), ("[]", "one JSON object"), ("[" * 1000, "nests"),
    ({"status": "initializing"}, 'once it is "completed"'), ({}, '"server_list"'),
    (rank_table(("127.0.0.1", [])), '"device"'), (rank_table(("127.0.0.1", [1, 1])), "device_id"),
    ({**rank_table(("127.0.0.1", [0])), "server_count": "2"}, "server_count"),
    (rank_table(("10.0.0.1", [0]), ("10.0.0.2", [0])), "is not in the rank table")],
    ids=range(9))
def test_bad_rank_tables(partune, content, message):
    partune.write("t.json", content)
    assert message in refusal(partune, "--rank_table_file=t.json", "--host=10.0.0.3", "t.py")


def test_ps_by_counts(partune):
    server, trainer = envs(partune, "--server_num", 1, "--trainer_num", 1, "--host", "10.0.0.1",
                           env=TWO_GPUS)
    for worker, role in [(server, "PSERVER"), (trainer, "TRAINER")]:
        assert_has(worker, PADDLE_ROLE=role, TRAINING_ROLE=role, POD_IP="10.0.0.1",
                   PADDLE_PSERVERS_IP_PORT_LIST=f"10.0.0.1:{server['PADDLE_PORT']}",
                   PADDLE_TRAINER_ENDPOINTS=f"10.0.0.1:{trainer['PADDLE_PORT']}",
                   PADDLE_TRAINERS_NUM="1", PADDLE_NNODES="1", PADDLE_WITH_GLOO="1",
                   PADDLE_GLOO_RENDEZVOUS="3", FLAGS_selected_gpus=None, RANK=None)
    assert column([server, trainer], "PADDLE_TRAINER_ID") == [None, "0"]
    assert re.fullmatch(r"10\.0\.0\.1:\d+", server["PADDLE_GLOO_HTTP_ENDPOINT"])
    assert column(envs(partune, "--server_num=0", "--trainer_num=2"), "PADDLE_ROLE") == \
        ["TRAINER"] * 2


def test_ps_by_lists_matches_whole_addresses(partune):
    workers = plan(partune, "--servers", "10.0.0.10:1,10.0.0.1:1", "--host", "10.0.0.1",
                   "--trainers", "10.0.0.10:2,10.0.0.1:2,10.0.0.1:3", "--with_gloo", 2, "t.py")
    assert log_names(workers) == ["serverlog.0", "workerlog.0", "workerlog.1"]
    assert_has(workers[2]["env"], PADDLE_TRAINER_ID="2", PADDLE_PORT="3", PADDLE_NNODES=None,
               PADDLE_GLOO_HTTP_ENDPOINT="10.0.0.10:6767", PADDLE_WITH_GLOO="2")


@pytest.mark.parametrize("flags", [
    ["--server_num=2", "--trainer_num=2"],
    ["--servers=127.0.0.1:1,127.0.0.1:2", "--trainers=127.0.0.1:3,127.0.0.1:4", "--host=10.0.0.1"]])
def test_files_of_ps(partune, flags):
    assert "PADDLE_ROLE=PSERVER" in partune.run("launch", *flags, "env").stdout
    log = partune.folder / "log"
    assert files(log) == ["default.POD.log", "serverlog.0", "serverlog.1", "workerlog.0",
                          "workerlog.1"]
    server = logged_env(log / "serverlog.1")
    assert server["PADDLE_PSERVERS_IP_PORT_LIST"].endswith(
        f",{server['POD_IP']}:{server['PADDLE_PORT']}")
    assert logged_env(log / "envlog.3")["PADDLE_TRAINER_ID"] == "1"


def test_a_failed_server_fails_the_job(partune):
    result = partune.run("launch", "--run_mode", "ps", "sh", "-c",
                         '[ $PADDLE_ROLE = TRAINER ] || exit 4', expect=4)
    assert "server 0 exited with code 4" in result.stderr


def test_rpc(partune):
    second = envs(partune, "--run_mode", "rpc", "--master", "127.0.0.1:8765", "--nproc_per_node", 2,
                  "--host", "10.0.0.1", env=TWO_GPUS)[1]
    assert_has(second, PADDLE_TRAINER_ID="1", PADDLE_TRAINERS_NUM="2", FLAGS_selected_gpus=None,
               PADDLE_TRAINER_ENDPOINTS=None, PADDLE_MASTER=None)
    assert second["PADDLE_MASTER_ENDPOINT"] != second["PADDLE_WORKER_ENDPOINT"]
    assert second["PADDLE_MASTER_ENDPOINT"].startswith("10.0.0.1:")


@pytest.mark.parametrize("flags", [["--legacy=true"], ["--legacy", "true"], ["--backend=nccl"],
                                   ["--selected_gpus=0,1,2,3"]])
def test_legacy_collective(partune, flags):
    second = envs(partune, *flags, "--nproc_per_node", 2, env={
        "CUDA_VISIBLE_DEVICES": "0,1,2,3", "FLAGS_START_PORT": "7200",
        "PADDLE_NPROC_PER_NODE": "4"})[1]
    assert_has(second, PADDLE_TRAINER_ID="1", PADDLE_RANK_IN_NODE="1", PADDLE_TRAINERS_NUM="2",
               PADDLE_CURRENT_ENDPOINT="127.0.0.1:7201", FLAGS_selected_gpus="2,3",
               PADDLE_TRAINER_ENDPOINTS="127.0.0.1:7200,127.0.0.1:7201",
               FLAGS_selected_accelerators="2,3", PADDLE_LOCAL_DEVICE_IDS="2,3",
               PADDLE_WORLD_DEVICE_IDS="0:1,2:3", PADDLE_DISTRI_BACKEND="nccl",
               PADDLE_WITH_GLOO="0", PADDLE_GLOO_RENDEZVOUS="3", PADDLE_MASTER=None,
               PADDLE_GLOBAL_RANK=None, PADDLE_LOCAL_SIZE=None, PADDLE_NNODES=None, POD_NAME=None)


def test_legacy_on_the_cpu(partune):
    result = partune.run("launch", "--nproc_per_node=4", "--backend=gloo", "sh", "-c",
                         'env; [ -d "$PADDLE_GLOO_FS_PATH" ]',
                         env={**TWO_GPUS, "TMPDIR": str(partune.folder)})
    assert "CPUONLY" in result.stderr and "ABORT" not in result.stderr
    assert files(partune.folder) == ["log"]
    log = partune.folder / "log"
    assert files(log) == ["endpoints.log", *(f"workerlog.{index}" for index in range(4))]
    last = logged_env(log / "workerlog.3")
    assert_has(last, FLAGS_selected_gpus=None, PADDLE_LOCAL_DEVICE_IDS="")
    assert (log / "endpoints.log").read_text().splitlines() == [
        "PADDLE_TRAINER_ENDPOINTS: ", *last["PADDLE_TRAINER_ENDPOINTS"].split(",")]


@pytest.mark.parametrize("flags, message", [
    (["--backend=mpi"], "choose auto"), (["--legacy=1", "--nproc_per_node=3"], "does not divide"),
    (["--backend=gloo", "--ips=10.0.0.1,10.0.0.2"], "one node"),
    (["--worker_num=2"], "--server_num"),
    (["--server_num=1", "--workers=127.0.0.1:1", "--worker_num=2"], "endpoints has 1"),
    (["--run_mode=ps-heter", "--server_num=1", "--worker_num=1"], "--heter_devices")])
def test_bad_legacy_usage(partune, flags, message):
    assert message in refusal(partune, *flags, "t.py", env=EIGHT_GPUS)


def test_ps_heter(partune):
    workers = plan(partune, "--server_num=1", "--worker_num=1", "--heter_worker_num=1",
                   "--heter_devices=gpu", "t.py", env={"FLAGS_START_PORT": "7100"})
    assert log_names(workers) == ["serverlog.0", "workerlog.0", "heterlog.0"]
    server, trainer, heter = (worker["env"] for worker in workers)
    assert_has(server, TRAINING_ROLE="PSERVER", PADDLE_PORT="7100", CUDA_VISIBLE_DEVICES=None,
               PADDLE_ALL_HETER_TRAINER_IP_PORT_LIST="127.0.0.1:7102", STAGE_ID=None,
               PADDLE_GLOO_HTTP_ENDPOINT="127.0.0.1:7103", PADDLE_COORDINATOR_ENDPOINTS="")
    assert_has(trainer, STAGE_ID="1", HETER_DEVICE_TYPE="cpu", PADDLE_TRAINER_ID="0",
               PADDLE_NEXT_HETER_TRAINER_IP_PORT_LIST="127.0.0.1:7102", CUDA_VISIBLE_DEVICES="0")
    assert_has(heter, TRAINING_ROLE="HETER_TRAINER", STAGE_ID="2", STAGE_NUM="2",
               PADDLE_STAGE_TRAINERS_NUM="[1, 1]", HETER_DEVICE_TYPE="gpu", PADDLE_TRAINER_ID=None,
               PADDLE_PREVIOUS_HETER_TRAINER_IP_PORT_LIST="127.0.0.1:7101",
               PADDLE_NEXT_HETER_TRAINER_IP_PORT_LIST="", PADDLE_COORDINATOR_ENDPOINTS=None)


def test_legacy_ps_on_several_nodes(partune):
    workers = envs(partune, "--servers=10.0.0.1:1", "--workers=10.0.0.2,10.0.0.1,10.0.0.2",
                   "--coordinators=10.0.0.2:9", "--http_port=5",
                   env={"POD_IP": "10.0.0.2", "CUDA_VISIBLE_DEVICES": "3,4"})
    assert column(workers, "TRAINING_ROLE") == ["TRAINER", "TRAINER", "COORDINATOR"]
    assert column(workers, "PADDLE_TRAINER_ID") == ["1", "2", "0"]
    assert column(workers, "CUDA_VISIBLE_DEVICES") == ["3", "4", "3"]
    assert_has(workers[2], PADDLE_COORDINATOR_NUM="1", PADDLE_GLOO_HTTP_ENDPOINT="10.0.0.1:5",
               PADDLE_TRAINER_ENDPOINTS="10.0.0.2:6171,10.0.0.1:6172,10.0.0.2:6173")


@pytest.mark.parametrize("heter", [[], ["--heter_workers=127.0.0.1:5,127.0.0.1:6",
                                        "--heter_devices=gpu", "--heter_worker_num=2"]])
def test_legacy_servers_are_stopped_when_the_workers_end(partune, heter):
    def run(code):
        return partune.run("launch", "--servers=127.0.0.1:1,127.0.0.1:2",
                           "--workers=127.0.0.1:3,127.0.0.1:4", *heter, "sh", "-c",
                           f'[ $TRAINING_ROLE = TRAINER ] && exit {code}; sleep 1000', expect=code)
    assert "server are killed" in run(0).stderr
    assert "ABORT" in run(3).stderr


def test_legacy_ps_on_the_cloud_runs_the_script_once(partune):
    [only] = envs(partune, "--legacy=true", "--run_mode=ps", env=CLOUD)
    assert not [name for name in only if name.startswith("PADDLE")]


@pytest.mark.parametrize("config, logs", [
    ({}, ["tuner.log", "workerlog.0", "workerlog.1"]),
    ({"tuner_run_mode": "tuner_and_run"}, ["tuner.log", "workerlog.0", "workerlog.1"]),
    ({"tuner_run_mode": "tuner_only"}, ["tuner.log"]),
    ({"tuner_run_mode": "run_only"}, ["workerlog.0", "workerlog.1"])])
def test_auto_parallel_config(partune, config, logs):
    partune.write("c.json", config)
    partune.run("launch", "--devices", "0,1", "--auto_parallel_config", "c.json", "env",
                env=EIGHT_GPUS)
    assert files(partune.folder / "log") == ["default.POD.log", *logs]
    for name in logs:
        planning = name == "tuner.log"
        assert_has(logged_env(partune.folder / "log" / name), PADDLE_AUTO_PARALLEL_CONFIG="c.json",
                   PADDLE_AUTO_PARALLEL_STAGE="tuner" if planning else "run",
                   PADDLE_TRAINERS_NUM="1" if planning else "2", PADDLE_GLOBAL_SIZE="2",
                   PADDLE_LOCAL_SIZE="2")


def test_planning_alone_waits_for_no_other_node(partune):
    partune.write("c.json", {"tuner_run_mode": "tuner_only"})
    result = partune.run("launch", "--master=127.0.0.1:9", "--nnodes=3", "--nproc_per_node=2",
                         "--auto_parallel_config=c.json", "env")
    assert "PADDLE_GLOBAL_SIZE=6" in result.stdout


def test_failed_planning_starts_no_workers(partune):
    assert "c.json" in refusal(partune, "--auto_parallel_config=c.json", "t.py")
    partune.write("c.json", {})
    partune.run("launch", "--auto_parallel_config=c.json", "sh", "-c", "exit 5", expect=5)
    assert files(partune.folder / "log") == ["default.POD.log", "tuner.log"]

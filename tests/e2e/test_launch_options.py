"""Flags, variables, devices and the worker's command."""

import json
import os

import pytest

from launching import EIGHT_GPUS, assert_has, column, envs, logged_env, plan, refusal
from skips import Source, need

TWO_IPS = ["--ips", "10.0.0.1,10.0.0.2", "--host", "10.0.0.2"]


@pytest.mark.parametrize("flags", [
    ["--devices", "1,2"], ["--devices=1,2"], ["--gpus", "1, 2"], ["--npus=1,2"], ["--xpus", "1,2"],
    ["--gpu", "1,2"], ["--d", "1,2"], ["--devices", "5", "--gpus", "1,2"],
    ["--devices", "1,2", "--rank", "-1", "--nproc-per-node", "2", "--log_dir="]])
def test_spellings_of_flags(partune, flags):
    assert column(envs(partune, *flags, env=EIGHT_GPUS), "CUDA_VISIBLE_DEVICES") == ["1,2"] * 2


def test_boolean_spellings_reach_workers_as_integers(partune):
    for words, expected in [("y YES t True on 1", "1"), ("n No F false OFF 0", "0")]:
        for word in words.split():
            [worker] = envs(partune, "--auto_cluster_config", word)
            assert worker["PADDLE_AUTO_CLUSTER"] == expected


@pytest.mark.parametrize("args, message", [
    (["--log", "x", "t.py"], "--log_dir or --log_level or --log_overwrite"),
    (["--server", "1", "t.py"], "ambiguous"),
    (["--sort_ip", "t.py"], "no script"),
    (["--sort_ip", "maybe", "t.py"], '--sort_ip is "maybe"; give true or false'),
    (["--nproc_per_nod_e", "2", "t.py"], "did you mean --nproc_per_node?"),
    (["--master", "10.0.0.1:80", "--devcies", "0", "t.py"], "did you mean --devices?"),
    (["--node_rnak", "1", "t.py"], "did you mean --node_rank?"),
    (["--learning_rate", "1", "t.py"], "go after its name"),
    (["-x", "t.py"], "unknown flag -x"),
    (["--log_dir"], "needs a value"),
    (["--nproc_per_node", "two", "t.py"], '--nproc_per_node is "two"'),
    (["--nnodes", "3:2", "t.py"], "MIN:MAX"),
    (["--master", "10.0.0.1", "--nnodes", "2", "t.py"], "HOST:PORT"),
    (["--master", "10.0.0.1:80", "--nnodes", "2", "--rank", "2", "t.py"], "give 0 to 1"),
    (["--run_mode", "colective", "t.py"], "choose collective"),
    (["--run_mode", "rpc", "t.py"], "needs --master"),
    (["--log_level", "loud", "t.py"], "choose debug"),
    (["--job_id", "a/b", "t.py"], "file names"),
    (["--ips", "127.0.0.1,10.0.0.2", "t.py"], "cannot reach 127.0.0.1"),
    (["--ips", "10.0.0.1,10.0.0.2", "--host", "10.0.0.3", "t.py"], "is not in --ips"),
    (["--ips", "10.0.0.1,10.0.0.1", "t.py"], "only once"),
    (["ipu", "--hosts=localhost", "t.py"], "IPU mode is not supported"),
    (["--enable_auto_mapping", "true", "t.py"], "auto-mapping is not supported"),
    (["--elastic_server=10.0.0.1:2379", "t.py"], "--master etcd://"),
    (["--np", "2", "t.py"], "old elastic"),
])
def test_bad_usage_is_explained(partune, args, message):
    assert message in refusal(partune, *args)


def test_help_lists_the_flags(partune):
    for word in ["-h", "--help"]:
        assert "--heartbeat_timeout SECONDS" in partune.run("launch", word).stdout


def test_words_after_the_script_are_the_scripts(partune):
    tail = ["--log", "1", "--help", "--log_dir", "x", "--worker_num=2", "--", "-m", ""]
    for head in [["t.py"], ["--", "t.py"], ["t.py", "--"]]:
        [worker] = plan(partune, *head, *tail)
        assert worker["argv"] == ["python3", "-u", "t.py", *tail]
        assert worker["log"] == str(partune.folder / "log" / "workerlog.0")
    assert not (partune.folder / "log").exists()


def test_arguments_arrive_byte_for_byte(partune):
    partune.write("t.py", "import os, sys; print([os.fsencode(word) for word in sys.argv[1:]])")
    words = [b"", b"a b", b"'\"$HOME`x`*", b"\xff\xfe", "\u00e9".encode(), b"two\nlines", b"\\"]
    assert partune.run("launch", "t.py", *map(os.fsdecode, words)).stdout.strip() == str(words)


@pytest.mark.parametrize("args, env, argv", [
    (["--python", "/opt/py", "t.py"], {}, ["/opt/py", "-u", "t.py"]),
    (["t.pyxes"], {}, ["python3", "t.pyxes"]),
    (["-m", "a.b", "--x"], {}, ["python3", "-u", "-m", "a.b", "--x"]),
    (["t.py"], {"WITH_COVERAGE": "ON"}, "python3 -u -m coverage run --branch -p t.py".split()),
    (["true"], {}, ["true"]),
    (["--master", "127.0.0.1:80", "run_check"], {},
     ["python3", "-u", "-m", "paddle.distributed.launch.plugins.test"])])
def test_commands(partune, args, env, argv):
    assert plan(partune, *args, env=env)[0]["argv"] == argv


@pytest.mark.parametrize("name, first_line, mode", [
    ("job.sh", "", 0o644), ("job.sh", "", 0o755), ("job.sh", "#!/usr/bin/env sh", 0o644),
    ("job.sh", "#!/bin/sh -e", 0o755), ("job", "#!/bin/sh", 0o644)])
def test_shell_scripts_need_no_execute_bit_or_dot(partune, name, first_line, mode):
    partune.write(name, f'{first_line}\necho "rank $RANK got $1"\n').chmod(mode)
    assert partune.run("launch", name, "a b").stdout == "rank 0 got a b\n"


def test_what_cannot_run_is_refused_before_anything_starts(partune):
    partune.write("t.py", "")
    partune.write("data", "")
    for args, message in [(["absent.py"], "no script absent.py"), (["absent"], "on PATH"),
                          (["--python", "pyth", "t.py"], "--python"), (["./data"], "chmod +x"),
                          (["--log_dir", "data/log", "t.py"], "another --log_dir")]:
        assert message in partune.run("launch", *args, expect=2).stderr
    assert not (partune.folder / "log").exists()


def test_variables_beat_flags_with_a_warning(partune):
    result = partune.run("launch", "--dry_run", "--nproc_per_node", 4, "--log_dir", "a", "t.py",
                         env={"PADDLE_NPROC_PER_NODE": "2", "PADDLE_LOG_DIR": "b"})
    assert [worker["log"] for worker in json.loads(result.stdout)["workers"]] == [
        f"{partune.folder}/b/workerlog.{index}" for index in range(2)]
    assert "args nproc_per_node will be overridden by env: PADDLE_NPROC_PER_NODE value: 2" \
        in result.stderr
    assert len(envs(partune, "--nproc_per_node", 4, env={"PADDLE_NPROC_PER_NODE": ""})) == 1
    assert 'PADDLE_SORT_IP is "x"' in refusal(partune, "t.py", env={"PADDLE_SORT_IP": "x"})


def test_node_rank_and_master_from_variables(partune):
    given = ["--master", "10.0.0.9:80", "--nnodes", 4]

    def first(*flags, **env):
        return envs(partune, *flags, "--host=10.0.0.2", env=env)[0]
    assert_has(first(*given, PADDLE_TRAINER_ID="2"), GROUP_RANK="2", MASTER_ADDR="10.0.0.9")
    assert_has(first(*given, "--rank=1", PADDLE_TRAINER_ID="2"), GROUP_RANK="1")
    assert_has(first(*given, "--rank=1", PADDLE_TRAINER_ID="2", PADDLE_RANK="3"), GROUP_RANK="3")
    assert_has(first(*given, "--node_rank=1", PADDLE_RANK="3"), GROUP_RANK="1")
    listed = {"PADDLE_TRAINER_ENDPOINTS": "10.0.0.5,10.0.0.5:2,10.0.0.2:1"}
    assert_has(first("--rank=1", **listed), MASTER_ADDR="10.0.0.5", PADDLE_NNODES="2")
    assert_has(first("--rank=1", **listed,
                     DISTRIBUTED_TRAINER_ENDPOINTS="10.0.0.6:1,10.0.0.2:1,10.0.0.7:1"),
               MASTER_ADDR="10.0.0.6", PADDLE_NNODES="3")
    assert_has(first(*given, "--rank=1", **listed), MASTER_ADDR="10.0.0.9", PADDLE_NNODES="4")
    for alone in ("--nnodes=1", "--standalone", "--ips=10.0.0.2"):
        assert_has(first(alone, **listed), PADDLE_NNODES="1")
    assert_has(first("--standalone", PADDLE_NNODES="2", PADDLE_MASTER="10.0.0.5:1"),
               PADDLE_NNODES="1")
    assert_has(envs(partune, *given, *TWO_IPS, env={**listed, "PADDLE_LAUNCH_WITH_ARGS": "1"})[0],
               PADDLE_MASTER="10.0.0.1:6070")


def test_log_level_silences_the_launcher(partune):
    assert partune.run("launch", "--log_level", "Error", "true",
                       env={"PADDLE_JOB_ID": "x"}).stderr == ""


def test_proxies_are_moved_unless_kept(partune):
    proxies = {"http_proxy": "http://me:secret@127.0.0.1:9", "https_proxy": "127.0.0.1:9"}
    result = partune.run("launch", "env", env=proxies)
    assert "http_proxy_original" in result.stderr and "secret" not in result.stderr
    assert_has(logged_env(partune.folder / "log/workerlog.0"), http_proxy=None, https_proxy=None,
               http_proxy_original=proxies["http_proxy"], https_proxy_original="127.0.0.1:9")
    partune.run("launch", "--keep_proxy", "--log_dir", "kept", "env", env=proxies)
    assert_has(logged_env(partune.folder / "kept/workerlog.0"), **proxies)


@pytest.mark.parametrize("env, flag, visible, backend", [
    ({"CUDA_VISIBLE_DEVICES": "4,5,6"}, "gpus", "CUDA_VISIBLE_DEVICES", None),
    ({"XPU_VISIBLE_DEVICES": "4,5,6", **EIGHT_GPUS}, "xpus", "XPU_VISIBLE_DEVICES", None),
    ({"XPULINK_VISIBLE_DEVICES": "4,5,6", "XPU_VISIBLE_DEVICES": "0"}, "xpus",
     "XPULINK_VISIBLE_DEVICES", None),
    ({"PADDLE_XCCL_BACKEND": "npu", "NPU_VISIBLE_DEVICES": "4,5,6"}, "npus", "NPU_VISIBLE_DEVICES",
     "xccl"),
    ({"PADDLE_XCCL_BACKEND": "mlu", "MLU_VISIBLE_DEVICES": "4,5,6"}, "mlus", "MLU_VISIBLE_DEVICES",
     "xccl")])
def test_kinds_of_device(partune, env, flag, visible, backend):
    whole = envs(partune, env=env)
    assert column(whole, f"FLAGS_selected_{flag}") == ["0", "1", "2"]
    assert_has(whole[0], **{visible: None}, PADDLE_DISTRI_BACKEND=backend)
    assert_has(envs(partune, "--gpus", "6,4", env=env)[1],
               **{visible: "6,4", f"FLAGS_selected_{flag}": "1"}, LOCAL_RANK="1")


@pytest.mark.parametrize("hidden", ["", "-1"])
def test_hidden_gpus_mean_the_cpu(partune, hidden):
    workers = envs(partune, "--nproc_per_node", 2, env={"CUDA_VISIBLE_DEVICES": hidden})
    assert_has(workers[1], PADDLE_DISTRI_BACKEND="gloo", FLAGS_selected_gpus=None, RANK="1")


def test_workers_and_devices_must_fit(partune):
    assert len(envs(partune, "--nproc_per_node", 3, env=EIGHT_GPUS)) == 3
    for flags, message in [(["--devices", "9"], "Device not found: 9"),
                           (["--devices", "1,1"], "twice"), (["--nproc_per_node", 9], "only 8")]:
        assert message in refusal(partune, *flags, "t.py", env=EIGHT_GPUS)


def test_port_variables(partune):
    ranged = envs(partune, "--nproc_per_node", 2, env={"PORT_RANGE": "19100:19102"})
    assert sorted([ranged[0]["PADDLE_MASTER"], *column(ranged, "PADDLE_CURRENT_ENDPOINT")]) == [
        f"127.0.0.1:{port}" for port in (19100, 19101, 19102)]
    assert "PORT_RANGE" in refusal(partune, "t.py", env={"PORT_RANGE": "9:1"})
    fixed = {"FLAGS_FIXED_PORT": "7000"}
    assert envs(partune, "--nproc_per_node", 2, env=fixed)[0]["PADDLE_TRAINER_ENDPOINTS"] == \
        "127.0.0.1:7000,127.0.0.1:7001"
    assert column(envs(partune, "--run_mode", "ps", env=fixed), "PADDLE_PORT") == ["7000", "7001"]


def test_default_ports_lie_outside_the_kernels_own_range(partune):
    with open("/proc/sys/net/ipv4/ip_local_port_range") as file:
        low, high = map(int, file.read().split())
    need(low >= 2100 or high <= 64500, "room outside ip_local_port_range", Source.KERNEL)
    assert not low <= int(envs(partune)[0]["MASTER_PORT"]) <= high


@pytest.mark.parametrize("master, host", [
    ("http://10.0.0.1:80/", "10.0.0.1"), ("[fd00::1]:80", "fd00::1"), ("node-a:80", "node-a")])
def test_forms_of_master(partune, master, host):
    workers = envs(partune, "--master", master, "--nnodes", 2, "--rank", 1, "--host", "10.0.0.2")
    assert_has(workers[0], MASTER_ADDR=host, RANK="1", WORLD_SIZE="2")

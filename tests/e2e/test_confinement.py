"""Whatever a trial or a script's early lines do, the user's files and processes are safe."""

import os
import select
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from confined import VARY, trainer
from namespaces import free_port
from support import is_alive, wait_until
from sweeps import TUNER

WRECKER = trainer(before="""
import shutil
note(open("ckpt/last.pt").read(), os.path.exists("seen_before"))
open("seen_before", "w").close()
open("ckpt/last.pt", "w").write("trial")
open("big.bin", "wb").write(bytes(3 << 20))
os.rename("ckpt", "ckpt.old")
shutil.rmtree("data")
open(os.environ["TMPDIR"] + "/scratch", "w").close()
""")
SINGLE = {**TUNER, "mp_degree": 1, "micro_batch_size": [1, 2],
          "metric_cfg": {"name": "images/s", "OptimizationDirection": "Maximize"}}


@pytest.fixture
def user(restricted):
    restricted.write("ckpt/last.pt", "real")
    restricted.write("data/rows", "rows")
    restricted.write("train.py", WRECKER)
    return restricted


@pytest.fixture
def bystander(user):
    """A process of the same user, such as their real job."""
    process = subprocess.Popen(["sleep", "600"], user=user.user_id, start_new_session=True)
    user.write("job.pid", str(process.pid))
    yield process
    process.kill()
    process.wait()


def test_tune_and_verify_change_nothing_and_say_what_was_thrown_away(user):
    before = user.users_files()
    result = user.tune("--", "python3", "train.py", "--workers", 1)
    assert "2.00x faster" in result.stdout
    said, = [line for line in result.stderr.splitlines() if "Thrown away" in line]
    assert all(part in said for part in ("trial 1: big.bin (3 MiB)", "--writable", "removal of"))
    assert "Verified" in user.run("reproduce", "partune-sweep/tune.db", "--verify").stdout
    assert len(user.notes()) > 2 and set(user.notes()) == {"real False"}
    assert user.users_files() == before
    assert not list(user.folder.glob("partune-sweep/.*views"))


def test_a_tuner_files_sweep_and_a_batch_change_nothing(user):
    user.write("tuner.json", SINGLE)
    user.write("batch.json", {"tuner": "tuner.json", "command": "train.py",
                              "launch": {"nproc_per_node": 1}, "folder": "partune-sweep/batch",
                              "variations": [{"name": "one"}]})
    before = user.users_files()
    user.run("launch", "--nproc_per_node", 1, "--sweep_dir", "partune-sweep", "--auto_tuner_json",
             "tuner.json", "train.py", "--output_dir", "ckpt")
    user.run("batch", "batch.json")
    assert len(user.notes()) >= 4 and set(user.notes()) == {"real False"}
    assert user.users_files() == before


@pytest.mark.parametrize("flags", [["--dry_run"], [], ["--as_is"]])
def test_a_scripts_early_lines_harm_no_file_and_no_process(user, bystander, flags):
    user.write("train.py", trainer("note(*sorted(os.listdir('ckpt')))"))
    user.write("train.sh", """set -e
        mkdir run.lock
        kill $(cat job.pid)
        while kill -0 $(cat job.pid) 2>/dev/null; do sleep 0.01; done
        rm -rf ckpt; mkdir ckpt; touch ckpt/new
        python3 train.py "$@" >train.log; cat train.log""")
    before = user.users_files()
    user.tune(*flags, "--", "bash", "train.sh", "--workers", 1)
    assert set(user.notes()) == (set() if "--dry_run" in flags else {"new"})
    assert user.users_files() == before and bystander.poll() is None


def test_the_real_job_goes_on_in_the_same_folder(user):
    user.write("train.py", trainer("""
import time
open("ckpt/last.pt", "w").write("trial")
note("waiting")
while not os.path.exists("ckpt/later.pt"):
    time.sleep(0.01)
note(open("ckpt/last.pt").read())"""))
    sweep = user.start("tune", *VARY, "--", "python3", "train.py", "--workers", 1)
    wait_until(user.notes, "the trial has written")
    user.write("ckpt/last.pt", "newer")
    user.write("ckpt/later.pt", "later")
    assert sweep.wait() == 0 and user.notes()[1] == "trial"
    assert (user.folder / "ckpt/last.pt").read_text() == "newer"


def helpers_of(pid):
    listed = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout
    return [int(each) for each in listed.split()]


@pytest.mark.parametrize("with_helpers", [False, True])
def test_nothing_is_left_after_kill_9(user, with_helpers):
    user.write("train.py", WRECKER + "\nif 'HANG' in os.environ:\n    note(os.getpid())\n"
               "    open(option('--output_dir') + '/model', 'w').close()\n"
               "    __import__('signal').pause()")
    user.write("train.sh", "echo 1 >made; python3 train.py --workers 1 --output_dir ckpt\n")
    before = user.users_files()
    killed = user.start("tune", *VARY, "--", "bash", "train.sh", env={"HANG": "1"})
    worker = int(wait_until(lambda: user.notes()[1:], "the trial has written")[0])
    for pid in [*(helpers_of(killed.pid) if with_helpers else []), killed.pid]:
        os.kill(pid, signal.SIGKILL)
    killed.wait()
    wait_until(lambda: not is_alive(worker), "the worker has gone")
    if with_helpers:
        assert user.users_files("partune-") == before
        user.tune("--", "bash", "train.sh")
    wait_until(lambda: not list(user.folder.glob("partune-sweep/.*views")) and
               not list(user.folder.glob("partune-sweep/*/output")), "the trial's files have gone")
    assert user.users_files("partune-") == before and not list(user.home.glob("tmp/partune-view*"))


def test_a_dry_run_leaves_nothing_in_shared_memory(user):
    staged = Path("/dev/shm", user.home.name)
    user.write("train.sh", f"set -e; cp -r data {staged}; python3 train.py --workers 1")
    user.tune("--dry_run", "--", "bash", "train.sh")
    assert not staged.exists()


CACHER = trainer("""
import pathlib
for name in ("own_cache/index", os.environ["HOME"] + "/.cache/torch/hub/model"):
    path = pathlib.Path(name)
    if not path.exists():
        note(path.name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("built")""")


@pytest.mark.parametrize("means", ["flag", "variable", "key", None])
def test_caches_are_built_once(user, means):
    user.write("train.py", CACHER)
    user.write("tuner.json", {**SINGLE, **({"writable": ["own_cache"]} if means == "key" else {})})
    if means == "variable":
        user.writable.append("own_cache")
    result = user.run("launch", *(["--writable", "own_cache"] if means == "flag" else []),
                      "--nproc_per_node", 1, "--auto_tuner_json", "tuner.json", "train.py")
    assert user.notes().count("model") == 1
    assert (user.notes().count("index") == 1) == (user.folder / "own_cache").exists() == bool(means)
    assert ("Thrown away with trial 1: own_cache." in result.stderr) == (means is None)


@pytest.mark.parametrize("file", ["logs/*/metrics.txt", "{output_dir}/metrics.txt"])
def test_the_metric_file_is_read(user, file):
    user.write("train.py", f"""import os
path = {file!r}.replace("*", "run").format(output_dir=os.environ["PARTUNE_OUTPUT_DIR"])
os.makedirs(os.path.dirname(path), exist_ok=True)
open(path, "a").write("images/s: 7\\n" * 12)""")
    user.write("tuner.json", {**SINGLE, "metric_cfg": {**SINGLE["metric_cfg"], "file": file}})
    user.run("launch", "--nproc_per_node", 1, "--auto_tuner_json", "tuner.json", "train.py",
             "--output_dir", "ckpt")
    assert round(user.json("report", "tuner.db", "--format", "json")["best"]["score"]) == 7
    assert (user.folder / "logs/run/metrics.txt").exists() == file.startswith("logs")
    assert os.listdir(user.folder / "ckpt") == ["last.pt"]


def test_permissions_are_as_outside(user):
    user.write("train.py", trainer("""
for path in ("/usr/partune", "/etc/passwd", "data/rows", "ckpt/new"):
    try:
        open(path, "w")
    except PermissionError:
        note(path)"""))
    (user.folder / "data/rows").chmod(0o444)
    (user.folder / "ckpt").chmod(0o555)
    user.tune("--task_limit", 1, "--", "python3", "train.py", "--workers", 1)
    assert user.notes() == ["/usr/partune", "/etc/passwd", "data/rows", "ckpt/new"]


@pytest.mark.parametrize("call", ["ptrace", "seccomp"])
@pytest.mark.parametrize("command", [["python3", "train.py"], ["bash", "train.sh"]])
def test_where_the_kernel_will_not_confine_nothing_runs_unless_asked(user, call, command):
    user.refused = [call]
    user.write("train.py", trainer("import time; time.sleep(0.1); note('ran'); open('real', 'w')"))
    user.write("train.sh", 'echo script >>"$NOTES"; python3 train.py "$@"')
    refused = user.tune("--", *command, "--workers", 1, expect=2)
    assert call in refused.stderr and "--unconfined" in refused.stderr and not user.notes()
    assert "2.00x" in user.tune("--unconfined", "--", *command, "--workers", 1).stdout
    assert (user.folder / "real").exists()


@pytest.mark.parametrize("line", ["ray stop --force", "tmux kill-session -t train", "scancel 7",
                                  "docker rm -f job", "ssh node7 pkill -f train.py",
                                  "aws s3 sync ckpt s3://bucket/ckpt", "docker login -p hunter2"])
def test_a_script_stops_before_a_daemon_unless_that_may_run(user, line):
    program = line.split()[0]
    user.write(f"tools/{program}", '#!/bin/sh\necho "$@" >>"$NOTES"\n').chmod(0o755)
    user.write("train.sh", f"PATH=$PWD/tools:$PATH\n{line}\npython3 train.py --workers 1\n")
    stopped = user.tune("--dry_run", "--", "bash", "train.sh", expect=2)
    assert f"before `{program}" in stopped.stderr and f"--let_run {program}" in stopped.stderr
    assert "hunter2" not in stopped.stderr and not user.notes()
    user.tune("--dry_run", "--let_run", program, "--", "bash", "train.sh")
    assert user.notes() == [line.split(" ", 1)[1]]


def test_a_trial_stops_before_a_daemon(user):
    user.write("tools/scancel", '#!/bin/sh\necho "$@" >>"$NOTES"\n').chmod(0o755)
    cancel = "os.system('tools/scancel 7')"
    user.write("train.py", trainer(before=cancel))
    command = ["--fresh", "--", "python3", "train.py", "--workers", 1]
    assert "--let_run scancel" in user.tune(*command, expect=1).stderr
    user.write("train.py", trainer(after=cancel))
    assert "2.00x" in user.tune(*command).stdout
    assert not user.notes()


CLIENT = """#!/usr/bin/python3
import socket, sys
place = sys.argv[1]
if place.isdigit():
    socket.create_connection(("localhost", int(place)))
else:
    socket.socket(socket.AF_UNIX).connect(place.replace("@", "\\0"))
"""


@pytest.fixture(params=["path", "abstract", "port"])
def daemon(request, user):
    """A listener outside the confinement, and the word by which `tools/steer` reaches it."""
    user.write("tools/steer", CLIENT).chmod(0o755)
    place = {"path": str(user.home / "d.sock"), "abstract": f"@{user.home}"}.get(request.param)
    with socket.socket(socket.AF_UNIX if place else socket.AF_INET) as listener:
        listener.bind(place.replace("@", "\0") if place else ("127.0.0.1", 0))
        listener.listen()
        yield place or listener.getsockname()[1], lambda: select.select([listener], [], [], 0)[0]


def test_a_script_stops_before_an_unknown_program_connects_to_a_daemon(user, daemon):
    place, was_reached = daemon
    user.write("train.sh", f"tools/steer {place}\npython3 train.py --workers 1\n")
    stopped = user.tune("--dry_run", "--", "bash", "train.sh", expect=2).stderr
    assert "daemon at " in stopped and str(place) in stopped and "--let_run steer" in stopped
    assert not was_reached()
    user.tune("--dry_run", "--let_run", "steer", "--", "bash", "train.sh")
    assert was_reached()


def test_only_a_trials_own_code_may_connect_to_a_daemon(user, daemon):
    place, was_reached = daemon
    command = ["--fresh", "--", "python3", "train.py", "--workers", 1]
    user.write("train.py", trainer(before=f"os.system('tools/steer {place}')"))
    assert "--let_run steer" in user.tune(*command, expect=1).stderr and not was_reached()
    user.write("train.py", trainer(before=CLIENT.replace("sys.argv[1]", repr(str(place)))))
    assert "2.00x" in user.tune(*command).stdout and was_reached()


def test_a_script_may_connect_to_its_own_servers_and_to_a_proxy(user):
    user.write("tools/steer", CLIENT).chmod(0o755)
    user.write("tools/serve", """#!/usr/bin/python3
import socket, subprocess
for place in ["own.sock", "@own-" + __import__("os").getcwd(), None]:
    listener = socket.socket(socket.AF_UNIX if place else socket.AF_INET)
    listener.bind(place.replace("@", "\\0") if place else ("127.0.0.1", 0))
    listener.listen()
    subprocess.run(["tools/steer", place or str(listener.getsockname()[1])], check=True)
""").chmod(0o755)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        port = proxy.getsockname()[1]
        user.write("train.sh", f"set -e\ntools/serve\nhttps_proxy=http://localhost:{port} "
                               f"tools/steer {port}\npython3 train.py --workers 1\n")
        assert "train.py" in user.tune("--dry_run", "--", "bash", "train.sh").stdout


@pytest.mark.parametrize("line", ["zipfile -c a.zip train.sh", "py_compile train.py", "platform"])
def test_a_module_of_pythons_own_library_only_prepares(user, line):
    user.write("train.sh", f"set -e\npython3 -m {line}\npython3 train.py\n")
    assert user.tune("--dry_run", "--", "bash", "train.sh").stdout.startswith("train.py, 1 CPU")


def test_what_only_resembles_the_job_is_not_taken_for_it(user):
    user.write("train.py", "")
    user.write("serve.py", "import signal; signal.pause()")
    user.write("train.sh", "python3 train.py --help\npython3 serve.py --workers 2 &\n"
                           "python3 train.py --workers 1 | tee log\n")
    assert "--job train.py" in user.tune("--dry_run", "--", "bash", "train.sh", expect=2).stderr
    result = user.tune("--dry_run", "--job", "train.py", "--", "bash", "train.sh")
    assert "train.py --workers 1\n" in result.stdout and "tee" not in result.stderr
    assert "serve.py in the background" in result.stderr


@pytest.mark.parametrize("make, remove", [("-M100", "-m"), ("-S1", "-s"), ("-Q", "-q")])
def test_a_script_cannot_remove_system_v_objects_of_others(user, make, remove):
    made = subprocess.run(["ipcmk", make, "-p0666"], user=user.user_id, capture_output=True,
                          text=True)
    number = made.stdout.split()[-1]
    try:
        user.write("train.sh", f"set -e\nipcrm {remove} {number}\npython3 train.py --workers 1\n")
        user.tune("--dry_run", "--", "bash", "train.sh")
    finally:
        assert subprocess.run(["ipcrm", remove, number]).returncode == 0


def test_trackers_and_the_hub_are_off_for_an_unknown_script_but_one_trial_may_download(user):
    user.write("train.py", trainer("""
cached = os.environ["HOME"] + "/.cache/huggingface/hub"
note(os.environ.get("WANDB_MODE"), os.environ.get("HF_HUB_OFFLINE"))
if not os.path.exists(cached) and "HF_HUB_OFFLINE" in os.environ:
    raise OSError("We couldn't connect to the hub, and couldn't find them in the cached files.")
os.makedirs(cached, exist_ok=True)"""))
    assert "2.00x" in user.tune("--launch", "--", "python3", "train.py", "--workers", 1).stdout
    first, second, *others, real = user.notes()
    assert (first, second, set(others), real) == \
        ("disabled 1", "disabled None", {"disabled 1"}, "None None")
    os.rmdir(user.home / ".cache/huggingface/hub")
    assert "Verified" in user.run("reproduce", "partune-sweep/tune.db", "--verify").stdout


def test_two_nodes_share_one_view(user):
    """As when the first rank builds an index beside the data, which all then read."""
    user.write("train.py", trainer("""
import time
if os.environ["RANK"] == "0":
    note(os.path.exists("data/index"))
    open("data/part", "w").write("built")
    os.rename("data/part", "data/index")
while not os.path.exists("data/index"):
    time.sleep(0.01)
assert open("data/index").read() == "built" """))
    user.write("tuner.json", SINGLE)
    before = user.users_files()
    master = f"127.0.0.1:{free_port()}"
    nodes = [user.start("launch", "--master", master, "--nnodes", 2, "--rank", rank, "--host",
                        "127.0.0.1", "--nproc_per_node", 1, "--sweep_dir", "partune-sweep",
                        "--auto_tuner_json", "tuner.json", "train.py") for rank in (0, 1)]
    assert [node.communicate(timeout=120)[1] * node.returncode for node in nodes] == ["", ""]
    assert len(user.notes()) >= 2 and set(user.notes()) == {"False"}
    assert user.users_files() == before

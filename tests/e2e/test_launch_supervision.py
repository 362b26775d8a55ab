"""Exit codes, signals, orphans, the console and the GPU log."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from launching import WAITING_SCRIPT, await_starts, column, envs, finish, read_until, starts
from support import ROOT, is_alive, wait_until

# Each worker leaves a child in its group and a daemon outside it. All ignore TERM.
STUBBORN = """
trap '' TERM
sleep 1000 & child=$!
daemon=$(setsid sh -c 'sleep 1000 >/dev/null & echo $!')
echo $$ $child $daemon > .pids.$RANK && mv .pids.$RANK pids.$RANK
"""


def stubborn_pids(partune, workers=2):
    paths = [partune.folder / f"pids.{rank}" for rank in range(workers)]
    wait_until(lambda: all(path.exists() for path in paths), "the workers have children")
    return [int(word) for path in paths for word in path.read_text().split()]


@pytest.mark.parametrize("ending, code, words", [
    ("exit 7", 7, "exited with code 7"), ("kill -SEGV $$", 139, "signal 11 (SIGSEGV)")])
def test_the_first_failure_is_the_one_reported(partune, ending, code, words):
    partune.write("log/workerlog.2", "from an earlier run\n")
    result = partune.run(
        "launch", "--nproc_per_node", 3, "sh", "-c",
        f'[ $RANK = 2 ] && {{ echo "the cause"; {ending}; }}; trap "exit 1" TERM; sleep 1000',
        expect=code)
    assert "rank 2 " in result.stderr and words in result.stderr
    assert "last lines:\nthe cause\n" in result.stderr and "earlier run" not in result.stderr
    assert "env: " not in result.stderr


def test_the_report_can_show_the_environment_and_steers_no_terminal(partune):
    result = partune.run("launch", "sh", "-c", r"printf '\033[2Jx'; exit 1", expect=1,
                         env={"FLAGS_print_launcher_env": "True"})
    assert "env: PADDLE_TRAINER_ID=0" in result.stderr and "\033" not in result.stderr


def test_a_program_that_cannot_start_says_why(partune):
    partune.write("junk", b"\0\1").chmod(0o755)
    assert "Exec format error" in partune.run("launch", "./junk", expect=127).stderr


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_leaves_no_descendant(partune, sent):
    launcher = partune.start("launch", "--nproc_per_node=2", "--stop_grace=0.2", "sh", "-c",
                             STUBBORN + "wait",
                             preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    pids = stubborn_pids(partune)
    launcher.send_signal(sent)
    assert launcher.wait(60) == 128 + sent
    assert not any(map(is_alive, pids))


def test_kill_9_of_the_launchers_group_leaves_no_descendant_and_hits_no_stranger(partune):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        launcher = partune.start("launch", "--nproc_per_node=2", "sh", "-c", STUBBORN + "wait",
                                 start_new_session=True)
        pids = stubborn_pids(partune)
        keeper = Path(f"/proc/{pids[0]}/stat").read_text().split()[3]
        assert Path(f"/proc/{keeper}/cmdline").read_text().strip("\0") == "job-keeper"
        os.killpg(launcher.pid, signal.SIGKILL)
        wait_until(lambda: not any(map(is_alive, [*pids, keeper])), "all are gone", 20)
        assert stranger.poll() is None


def test_what_a_failed_job_left_behind_is_stopped(partune):
    partune.run("launch", "--stop_grace=0.2", "--nproc_per_node=2", "sh", "-c", STUBBORN +
                "[ $RANK = 0 ] && exit; until [ -e pids.0 ]; do sleep 0.02; done; exit 3", expect=3)
    assert not any(map(is_alive, stubborn_pids(partune)))


@pytest.mark.parametrize("flags", [[], ["--server_num=1", "--worker_num=1"]], ids=["", "servers"])
@pytest.mark.parametrize("detach", ["setsid", "nohup"])
@pytest.mark.parametrize("hangup", [signal.SIG_DFL, signal.SIG_IGN], ids=["", "under_nohup"])
def test_a_job_that_ends_well_leaves_only_what_it_detached(partune, flags, detach, hangup):
    partune.write("upload.sh", "for _ in $(seq 2400); do [ -e go ] && exec touch uploaded; "
                               "sleep 0.05; done")
    result = partune.run("launch", "--stop_grace=0.2", *flags, "sh", "-c", f"""
        [ "$TRAINING_ROLE" = PSERVER ] && exec sleep 1000
        (trap '' TERM; exec tail -f /dev/null) & echo $! > stray
        {detach} sh upload.sh &""", preexec_fn=lambda: signal.signal(signal.SIGHUP, hangup))
    partune.write("go", "")
    stray = int((partune.folder / "stray").read_text())
    assert not is_alive(stray)
    assert f"stopped what the workers left running: tail (pid {stray})." in result.stderr
    assert "since the workers detached them: sh (pid" in result.stderr
    wait_until((partune.folder / "uploaded").exists, "the upload has finished")


def test_a_signal_during_the_last_grace_spares_nothing(partune):
    launcher = partune.start("launch", "--stop_grace=1000", "sh", "-c", """
        setsid sleep 1000 & echo $! > daemon
        (trap 'echo asked' TERM; while :; do sleep 0.05; done) &""")
    read_until(launcher.stdout, "asked")
    launcher.terminate()
    wait_until(lambda: not is_alive(int((partune.folder / "daemon").read_text())), "it has gone")


def test_workers_get_their_grace_until_a_second_signal(partune):
    launcher = partune.start("launch", "--stop_grace=1000", "sh", "-c",
                             "trap 'echo saving' TERM; echo up; while :; do sleep 0.05; done")
    read_until(launcher.stdout, "up")
    launcher.terminate()
    read_until(launcher.stdout, "saving")
    assert launcher.poll() is None
    launcher.terminate()
    finish(launcher, 143)


def test_user_signals_are_passed_on_and_nohup_is_respected(partune):
    launcher = partune.start(
        "launch", "sh", "-c", "trap 'echo one' USR1; trap 'exit 0' USR2; echo up; "
        "while :; do sleep 0.05; done",
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    read_until(launcher.stdout, "up")
    launcher.send_signal(signal.SIGHUP)
    launcher.send_signal(signal.SIGUSR1)
    read_until(launcher.stdout, "one")
    launcher.send_signal(signal.SIGUSR2)
    finish(launcher)


def test_the_console_shows_all_of_worker_0_and_only_this_run(partune):
    expected = "".join(f"{line}\n" for line in range(1, 200001)) + "rank 0"
    log = partune.folder / "log/workerlog.0"
    for flags, copies in [([], 1), ([], 2), (["--log_overwrite", "true"], 1)]:
        result = partune.run("launch", "--nproc_per_node=2", *flags, "sh", "-c",
                             "seq 200000; printf 'rank %s' $RANK >&2")
        assert result.stdout == expected
        assert log.stat().st_size == copies * len(expected)


def test_a_stalled_or_closed_console_holds_nothing_up(partune):
    stalled = partune.start("launch", "sh", "-c", "seq 200000;" + WAITING_SCRIPT)
    await_starts(partune, 1)
    stalled.terminate()
    assert stalled.wait(60) == 143
    closed = partune.start("launch", "seq", "200000")
    closed.stdout.close()
    assert closed.wait(60) == 0


def test_workers_inherit_stdin_and_no_other_descriptor(partune):
    with partune.write("input", "typed\n").open() as stdin, open(os.devnull) as other:
        result = partune.run("launch", "sh", "-c", "cat; ls /proc/$$/fd", stdin=stdin,
                             pass_fds=[other.fileno()])
    assert result.stdout.split() == ["typed", "0", "1", "2"]


def test_ports_that_a_running_job_has_not_bound_yet_are_not_given_out(partune):
    env = {"PORT_RANGE": "19110:19113"}
    partune.start("launch", "sh", "-c", WAITING_SCRIPT, env=env)
    await_starts(partune, 1)
    taken = (partune.folder / "log/envlog.0").read_text()
    free = envs(partune, env=env)
    assert not any(endpoint in taken for name in ("PADDLE_MASTER", "PADDLE_CURRENT_ENDPOINT")
                   for endpoint in column(free, name))
    assert "widen PORT_RANGE" in partune.run("launch", "--nproc_per_node=2", "true", env=env,
                                             expect=1).stderr


@pytest.mark.parametrize("flags, runs", [
    ([], 1), (["--elastic_level=0"], 1), (["--elastic_level=1"], 4),
    (["--elastic_level=1", "--max_restart=0"], 1)])
def test_a_single_node_restarts_exactly_as_often_as_allowed(partune, flags, runs):
    result = partune.run("launch", "--log_overwrite=1", *flags, "sh", "-c",
                         "echo try ${PARTUNE_RESTART_COUNT:-0}; exit 9", expect=9)
    assert result.stdout == "".join(f"try {count}\n" for count in range(runs))
    assert (partune.folder / "log/workerlog.0").read_text() == result.stdout


def test_a_restart_can_succeed(partune):
    partune.write("fail.a", "")
    launcher = partune.start("launch", "--elastic_level=1", "sh", "-c", WAITING_SCRIPT,
                             env={"NAME": "a"})
    await_starts(partune, 2)
    partune.write("go", "")
    finish(launcher)
    assert len(starts(partune)) == 2


def stand_in_gpus(partune, **state):
    partune.write("gpus.json", {"cards": 3, "processes": [], **state})
    return {"PATH": f"{ROOT}/tests/launcher/stand_in:/usr/bin:/bin",
            "STAND_IN_GPUS": str(partune.folder / "gpus.json")}


def test_gpus_are_counted_and_logged(partune):
    env = stand_in_gpus(partune, processes=[[77, 2, 500], [78, 0, 900]])
    assert column(envs(partune, env=env), "FLAGS_selected_gpus") == ["0", "1", "2"]
    launcher = partune.start("launch", "--devices=1,2", "sh", "-c", WAITING_SCRIPT, env=env)
    log = partune.folder / "log/default.gpu.log"
    wait_until(lambda: log.exists() and ",81420," in log.read_text(), "the GPU log has rows")
    partune.write("go", "")
    finish(launcher)
    cards, processes, load = (block.splitlines() for block in log.read_text().split("\n\n"))
    assert cards[0] == "index,uuid,driver_version,name,gpu_serial,display_active,display_mode"
    assert [row.split(",")[:2] for row in cards[1:]] == [["1", "GPU-1"], ["2", "GPU-2"]]
    assert processes == ["pid,process_name,gpu_uuid,gpu_name,used_memory",
                         "77,python,GPU-2,Stand-in GPU,500"]
    assert load[0] == "index,utilization_gpu,memory_total,memory_used,memory_free,timestamp"
    assert load[2].startswith("2,[N/A],81920,500,81420,")


@pytest.mark.parametrize("tool", ["missing", "hanging"])
def test_the_gpu_log_has_only_headers_without_a_working_tool(partune, tool):
    env = stand_in_gpus(partune, hang=True) if tool == "hanging" else {"PATH": "/nowhere"}
    partune.run("launch", "/bin/true", env={**env, "CUDA_VISIBLE_DEVICES": "0"})
    assert len((partune.folder / "log/default.gpu.log").read_text().split()) == 3
    partune.run("launch", "--enable_gpu_log=no", "--log_dir=off", "/bin/true",
                env={**env, "CUDA_VISIBLE_DEVICES": "0"})
    assert not list(partune.folder.glob("off/*gpu.log"))

"""Each line of paddle_lines.py under Paddle's real launcher and ours: what do the workers get?"""

import json
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from launching import logged_env
from namespaces import Machine, Network, require_namespaces
from paddle_lines import ABSENT, LINES, ONLY_PADDLE_SETS, ONLY_WE_SET
from real_paddle import OURS, PADDLE, Node, need_paddle
from support import DEADLINE_S, ROOT

LINES_AT_ONCE = 5  # Paddle's launcher mostly sleeps
MARK = "worker saw "
WORKER = f"""
import glob, json, os, signal, sys, time
signal.alarm({DEADLINE_S})  # Paddle's launcher can leave its workers behind
print({MARK!r} + json.dumps({{
    "argv": sys.orig_argv[1:], "python": sys.prefix, "folder": os.getcwd(),
    "leads a session": os.getsid(0) == os.getpid(), "pid": os.getpid(), "env": dict(os.environ)}}))
print("to stderr", file=sys.stderr)
print(f"I am {{os.getpid()}}.")
open(f"started.{{os.getpid()}}", "w")
def wait_until(condition):
    while not condition():
        time.sleep(0.02)
# Paddle's store ends with its node, and a failure or a trainer's end stops the neighbours.
wait_until(lambda: all(glob.glob(node + "/started.*") for node in glob.glob("../node*")))
wait_until(lambda: len(glob.glob("started.*")) >= int(os.environ.get("NEIGHBOURS", 0)))
# Paddle's legacy launcher can miss a worker's first and last lines.
while "PADDLE_WORLD_DEVICE_IDS" in os.environ and "I am" not in open("stdout").read():
    print(f"I am {{os.getpid()}}.")
    time.sleep(0.1)
if "FAILING_RANK" in os.environ:
    if os.environ["FAILING_RANK"] == os.environ["PADDLE_TRAINER_ID"]:
        sys.exit(7)
    time.sleep(100)
"""


class Names:
    """Replaces what a launcher picks at random. Ports are numbered as they first appear."""

    def __init__(self):
        self._ports = {}

    def _port(self, match):
        return self._ports.setdefault(match[0], f"PORT{len(self._ports)}")

    def plain(self, text, folder):
        text = text.replace(str(folder), ".")
        text = re.sub(r"^\./(tmp\w{8}|partune-gloo-\w+)$", "GLOO", text)
        text = re.sub(r"(?<=\.)[a-z]{6}(?=\.log)", "POD", text)
        return re.sub(r"(?<![\w.])[2-6]\d{4}(?![\w.])", self._port, text)


def matches(rows, name):
    return any(re.fullmatch(pattern, name) for pattern in rows.values())


def aspects_of_worker(log, folder):
    text = log.read_text()
    records = [json.loads(line[len(MARK):]) for line in text.splitlines() if line.startswith(MARK)]
    aspects = {"starts": len(records), "stderr is logged": "to stderr" in text, **records[-1]}
    aspects["on the console"] = f"I am {aspects.pop('pid')}." in (folder / "stdout").read_text()
    env = aspects.pop("env")
    if backup := env.pop("PADDLE_BACKUP_ENV_PATH", None):
        with open(backup) as file:
            saved = json.load(file)
        aspects["backup"] = backup
        aspects["the backup agrees"] = env.items() <= saved.items()
        aspects["only in the backup"] = " ".join(
            saved[name] for name in sorted(saved.keys() - env) if not matches(ONLY_WE_SET, name))
    env.pop("PORT_RANGE", None)  # its ends would be numbered as ports
    if re.fullmatch("[a-z]{6}", env.get("POD_NAME", "")):
        env["POD_NAME"] = "POD"
    # Ports that only we mention must not change the numbering.
    order = sorted(env, key=lambda name: (matches(ONLY_WE_SET, name), name))
    return {**aspects, **{name: env[name] for name in order}}


def aspects_of_job(nodes):
    """By the place where it was seen, and its name."""
    seen, names = {}, Names()
    for index, node in enumerate(nodes):
        seen[f"node {index}", "exit"] = node.wait()
    for index, node in enumerate(nodes):
        logs = sorted(path for path in node.folder.glob("*/**/*")
                      if path.is_file() and ".cache" not in path.parts)
        for log in logs:
            seen[f"node {index}", names.plain(str(log), node.folder)] = True
            place = f"node {index} {log.name}"
            if log.name.startswith("envlog"):
                seen[place, "rank in the envlog"] = logged_env(log).get("PADDLE_TRAINER_ID")
            if MARK in log.read_text():
                for name, value in aspects_of_worker(log, node.folder).items():
                    is_text = isinstance(value, str)
                    seen[place, name] = names.plain(value, node.folder) if is_text else value
    return seen


def run_line(line, launcher, machines, folder):
    homes = [folder / f"node{index}" for index in range(len(machines))]
    for home in homes:
        home.mkdir(parents=True)
        (home / "worker.py").write_text(WORKER)
    nodes = []
    for index, (machine, home) in enumerate(zip(machines, homes)):
        fields = {"node": index, "other": 1 - index, "count": index + 2, "address": machine.address,
                  "stand_ins": ROOT / "tests/launcher/stand_in"}
        env = {name: value.format(**fields) for name, value in line.env.items()}
        env["PYTHONUNBUFFERED"] = "1"
        if len(machines) > 1:  # the nodes must not pick the same number by chance
            env["PORT_RANGE"] = f"2{index}000:2{index}999"
        words = shlex.split(f"{line.flags} {line.command}".format(**fields))
        nodes.append(Node(machine, home, launcher, words, env))
    return aspects_of_job(nodes), "".join(node.output() for node in nodes)


def run_under_both(line, folder):
    folder.mkdir()
    (folder / "gpus.json").write_text('{"cards": 3, "processes": []}')
    (folder / "both.json").write_text("{}")
    (folder / "tuner_only.json").write_text('{"tuner_run_mode": "tuner_only"}')
    with closing(Network(folder) if line.nodes else Machine("localhost", "127.0.0.1")) as place:
        machines = [place.add_machine() for _ in range(line.nodes)] or [place]
        return [run_line(line, launcher, machines, folder / name)
                for name, launcher in [("paddle", PADDLE), ("ours", OURS)]]


@pytest.fixture(scope="module")
def runs(request, tmp_path_factory):
    """Of the lines that were selected, by name."""
    need_paddle()
    require_namespaces()
    folder = tmp_path_factory.mktemp("lines")
    names = [item.callspec.params["name"] for item in request.session.items
             if item.module is request.module and "runs" in item.fixturenames]
    with ThreadPoolExecutor(LINES_AT_ONCE) as pool:
        yield {name: pool.submit(run_under_both, LINES[name], folder / name) for name in names}
        pool.shutdown(cancel_futures=True)


def differences(paddles, ours):
    """For each aspect, the first place's two values."""
    found = {}
    for place, name in {**paddles, **ours}:
        pair = paddles.get((place, name), ABSENT), ours.get((place, name), ABSENT)
        is_usual = (pair[0] is ABSENT and matches(ONLY_WE_SET, name)
                    or pair[1] is ABSENT and matches(ONLY_PADDLE_SETS, name))
        if pair[0] != pair[1] and not is_usual:
            found.setdefault(name, pair)
    return found


@pytest.mark.parametrize("name", LINES)
def test_the_only_differences_are_those_that_we_mean(runs, name):
    (paddles, paddles_output), (ours, our_output) = runs[name].result()
    assert any(aspect == "argv" for _, aspect in paddles), paddles_output
    line, found = LINES[name], differences(paddles, ours)
    meant = {aspect: pair for row in line.differs.values() for aspect, pair in row.items()}
    if line.is_another_job:
        found = {aspect: found.get(aspect) for aspect in meant}
    assert found == meant, our_output


def test_every_difference_is_a_row_of_the_manual():
    rows = {*ONLY_PADDLE_SETS, *ONLY_WE_SET,
            *(row for line in LINES.values() for row in line.differs)}
    page = (ROOT / "docs/from-paddle.md").read_text()
    assert [row for row in rows if f"\n| {row} |" not in page] == []

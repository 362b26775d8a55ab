"""Several launchers on loopback, meeting in the HTTP store."""

import contextlib
import http.client
import http.server
import json
import shlex
import socket
import threading

import pytest

from launching import (EIGHT_GPUS, WAITING_SCRIPT, assert_has, await_starts, column, files, finish,
                       logged_env, paddle_record, read_until)
from namespaces import free_port
from support import is_alive, wait_until


class Job:
    def __init__(self, partune):
        self.partune, self.port = partune, free_port()

    def node(self, name, *flags, nnodes=2, command=("env",), env=None):
        return self.partune.start(
            "launch", f"--master=127.0.0.1:{self.port}", f"--nnodes={nnodes}", f"--log_dir={name}",
            *flags, *command, env={"NAME": name, **(env or {})})

    def waiting_node(self, name, *flags, **options):
        return self.node(name, *flags, command=("sh", "-c", WAITING_SCRIPT), **options)

    def seen(self, name, log="workerlog.0"):
        return logged_env(self.partune.folder / name / log)

    def request(self, method, path, body=None, headers=None, host="127.0.0.1"):
        connection = http.client.HTTPConnection(host, self.port, timeout=60)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read().decode()
        except ConnectionRefusedError:
            return None, ""
        finally:
            connection.close()

    def await_records(self, count):
        def records():
            found = json.loads(self.request("GET", "/default/info")[1] or "{}")
            return found if len(found) == count else None
        return wait_until(records, f"the store has {count} records")


@pytest.fixture
def job(partune):
    return Job(partune)


def test_nodes_may_differ_in_size_and_the_server_comes_first(job, partune):
    unused_proxy = {"http_proxy": "http://127.0.0.1:9", "HTTP_PROXY": "http://127.0.0.1:9"}
    first = job.node("a", "--devices=0,1", env=EIGHT_GPUS)
    job.await_records(1)
    finish(job.node("b", "--devices=0,1,2", "--keep_proxy", env={**EIGHT_GPUS, **unused_proxy}))
    finish(first)
    assert files(partune.folder / "a") == ["default.POD.log", "workerlog.0", "workerlog.1"]
    a, b = job.seen("a"), job.seen("b", "workerlog.2")
    assert_has(a, RANK="0", WORLD_SIZE="5", PADDLE_LOCAL_SIZE="2", PADDLE_NNODES="2")
    assert_has(b, RANK="4", GROUP_RANK="1", PADDLE_LOCAL_SIZE="3", PADDLE_MASTER=a["PADDLE_MASTER"],
               PADDLE_TRAINER_ENDPOINTS=a["PADDLE_TRAINER_ENDPOINTS"])
    assert len({a["PADDLE_MASTER"], *a["PADDLE_TRAINER_ENDPOINTS"].split(",")}) == 6


@pytest.mark.parametrize("flags, ranks", [
    ([["--rank=2"], ["--rank=0"], ["--rank=1"]], ["2", "0", "1"]),
    ([["--rank=2"], [], ["--rank=0"]], ["2", "1", "0"]),
    ([["--sort_ip=1", f"--host=127.0.0.{last}", "--rank=0"] for last in (10, 9, 100)],
     ["1", "0", "2"])])
def test_order_of_nodes(job, flags, ranks):
    for node in [job.node(name, *own, nnodes=3) for name, own in zip("abc", flags)]:
        finish(node)
    assert column(map(job.seen, "abc"), "RANK") == ranks


def test_the_printed_command_joins(partune):
    first = partune.start("launch", "--nnodes", 2, "--host=127.0.0.1", "--rank", 0, "sh", "-c",
                          'echo "$RANK of $WORLD_SIZE"')
    read_until(first.stdout, "Copy the following command to other nodes to run.")
    rule, command = first.stdout.readline(), shlex.split(first.stdout.readline())
    assert rule == "-" * 80 + "\n" and command[1:3] == ["launch", "--master"]
    assert partune.run(*command[1:]).stdout == "1 of 2\n"
    finish(first)
    assert [name for name in files(partune.folder / "log") if "worker" in name] == [
        "workerlog.0", "workerlog.n1.c0"]


def test_listed_nodes_that_share_a_folder_keep_their_logs_apart(partune):
    nodes = [partune.start("launch", "--ips=127.0.0.2,127.0.0.3", f"--host=127.0.0.{last}", "sh",
                           "-c", "echo $RANK;" + WAITING_SCRIPT) for last in (2, 3)]
    await_starts(partune, 2)
    partune.write("go", "")
    for node in nodes:
        finish(node)
    logs = partune.folder.glob("log/workerlog*")
    assert sorted(log.read_text() for log in logs) == ["0\n", "1\n"]


def test_ps_on_two_nodes(job, partune):
    for node in [job.node(name, "--server_num=1", "--trainer_num=1", f"--rank={rank}")
                 for rank, name in enumerate("ab")]:
        finish(node)
    assert files(partune.folder / "b") == ["default.POD.log", "serverlog.0", "workerlog.0"]
    a, b = job.seen("a", "serverlog.0"), job.seen("b")
    assert_has(b, PADDLE_TRAINER_ID="1", PADDLE_TRAINERS_NUM="2", PADDLE_NNODES="2",
               PADDLE_GLOO_HTTP_ENDPOINT=a["PADDLE_GLOO_HTTP_ENDPOINT"],
               PADDLE_PSERVERS_IP_PORT_LIST=a["PADDLE_PSERVERS_IP_PORT_LIST"])


def test_rpc_workers_reach_each_other(job, partune):
    partune.write("rpc.py", """
import os, socket, time
host, port = os.environ["PADDLE_MASTER_ENDPOINT"].split(":")
if os.environ["PADDLE_TRAINER_ID"] == "0":
    print(socket.create_server((host, int(port))).accept()[0].recv(9))
else:
    while (link := socket.socket()).connect_ex((host, int(port))):
        time.sleep(0.02)
    link.send(b"hello")
""")
    for node in [job.node("log", "--run_mode=rpc", f"--rank={rank}", command=["rpc.py"])
                 for rank in (0, 1)]:
        finish(node)
    assert (partune.folder / "log/workerlog.0").read_text() == "b'hello'\n"
    assert (partune.folder / "log/workerlog.1").exists()


def test_the_store_speaks_paddles_routes(job):
    job.node("a")
    job.await_records(1)
    assert job.request("GET", "/healthy") == (200, '{"/healthy": "ok"}')
    for method, key, value in [("POST", "/k/z", '{"a": 1}'), ("PUT", "/k/a%20", ""),
                               ("POST", "/k/z", "new")]:
        assert job.request(method, key, value) == (200, "")
    assert list(json.loads(job.request("GET", "/k")[1]).items()) == [("/k/z", "new"),
                                                                     ("/k/a%20", "")]
    assert [job.request("DELETE", key)[0] for key in ("/k", "/k/z", "/k/z")] == [404, 200, 404]
    assert job.request("GET", "/k/z") == (404, "")
    assert job.request("GET", "/healthy", host="127.0.0.2")[0] is None


def test_the_store_outlasts_stalled_and_oversized_requests(job):
    first = job.node("a")
    job.await_records(1)
    stalled = [socket.create_connection(("127.0.0.1", job.port)) for _ in range(100)]
    for client in stalled[::2]:
        client.sendall(b"POST /x HTTP/1.0\r\nContent-Length: 99\r\n\r\nhalf")
    assert job.request("POST", "/big", b"x" * (2 << 20))[0] == 413
    assert job.request("POST", "/big", iter([b"x" * (1 << 19)] * 4))[0] == 413
    assert job.request("GET", "/healthy", headers={"Long": "x" * 100000})[0] == 431
    assert job.request("POST", "/default/info/junk/0", "not a record")[0] == 200
    finish(job.node("b"))
    finish(first)
    for client in stalled:
        client.close()


def test_the_token_is_demanded(job):
    first = job.node("a", env={"PARTUNE_TOKEN": "right"})
    wait_until(lambda: job.request("GET", "/healthy")[0] == 401, "the store refuses")
    assert job.request("POST", "/default/info/x/0", paddle_record("x", "127.0.0.1"))[0] == 401
    for env in [{}, {"PARTUNE_TOKEN": "wrong"}]:
        assert "PARTUNE_TOKEN" in finish(job.node("b", env=env), 2)
    finish(job.node("b", env={"PARTUNE_TOKEN": "right"}))
    finish(first)


def test_a_paddle_node_joins_our_store(job):
    ours = job.waiting_node("a", "--nproc_per_node=2")
    [(key, text)] = job.await_records(1).items()
    record = json.loads(text)
    assert key == "/default/info/aaaaaa/-1"
    assert_has(record, rank=-1, replicas=2, dtype="cpu")
    job.request("POST", "/default/info/qoxlnc/-1", paddle_record("qoxlnc", "127.0.0.2"))
    await_starts(job.partune, 2)
    assert len(job.await_records(2)) == 2
    job.partune.write("go", "")
    finish(ours)
    assert_has(job.seen("a", "envlog.1"), PADDLE_MASTER=record["candidate"],
               PADDLE_TRAINER_ENDPOINTS=record["endpoints"] + ",127.0.0.2:7001")


class PaddleStore(http.server.BaseHTTPRequestHandler):
    """A stand-in with the routes of Paddle's server: HTTP/1.0, and no notion of our headers."""

    def do_POST(self):
        self.server.keys[self.path] = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.send_response(200)
        self.end_headers()

    def do_GET(self):
        found = {key: value for key, value in self.server.keys.items() if key.startswith(self.path)}
        self.send_response(200 if found else 404)
        self.end_headers()
        self.wfile.write(json.dumps(found).encode() if found else b"")


@contextlib.contextmanager
def paddle_master(job):
    with http.server.HTTPServer(("127.0.0.1", job.port), PaddleStore) as server:
        server.keys = {"/healthy": "ok",
                       "/default/info/aaaaaa/-1": paddle_record("paddle", "127.0.0.2")}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_stale_record_in_paddles_store_is_explained(job):
    with paddle_master(job) as server:
        server.keys["/default/info/oldpod/-1"] = paddle_record("oldpod", "127.0.0.3")
        assert "stale" in finish(job.node("b"), 2)


def test_we_join_paddles_store_and_outlive_it(job):
    with paddle_master(job) as server:
        ours = job.waiting_node("b")
        await_starts(job.partune, 1)
    read_until(ours.stderr, "no longer watched")
    job.partune.write("go", "")
    finish(ours)
    assert len([key for key in server.keys if key.startswith("/default/info")]) == 2
    assert_has(job.seen("b", "envlog.0"), RANK="1", PADDLE_MASTER="127.0.0.2:7000")


def test_a_wait_ends_and_says_who_is_missing(job):
    message = finish(job.node("a", "--rank=1", "--join_timeout=0.5", nnodes=3), 1)
    assert "1 of 3 nodes" in message and "missing: rank 0, 2" in message
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        job.port = unserved.getsockname()[1]
        assert "master not ready" in finish(job.node("a", "--join_timeout=0.2"), 1)


def test_a_signal_ends_a_wait_and_withdraws_the_record(job):
    first = job.node("a", nnodes=3)
    job.await_records(1)
    second = job.node("b", nnodes=3)
    job.await_records(2)
    second.terminate()
    finish(second, 143)
    assert job.request("GET", "/default/info")[1].count("/default/info") == 1
    first.terminate()
    finish(first, 143)


def test_duplicate_ranks_are_refused_on_both_nodes(job):
    for node in [job.node(name, "--rank=0") for name in "ab"]:
        message = finish(node, 2)
        assert "duplicate rank 0" in message and "its own --rank" in message


def test_a_node_too_many_or_of_another_size_is_refused(job):
    nodes = [job.waiting_node(name) for name in "ab"]
    await_starts(job.partune, 2)
    assert "new --job_id" in finish(job.node("c"), 2)
    assert "has --nnodes 2, and this node 3" in finish(job.node("d", nnodes=3), 2)
    job.partune.write("go", "")
    for node in nodes:
        finish(node)


def test_a_relaunched_node_replaces_its_stale_record(job):
    def node(name, rank):
        return job.node(name, f"--rank={rank}", "--heartbeat_timeout=3", nnodes=3)
    first = node("a", 0)
    job.await_records(1)
    doomed = node("b", 1)
    job.await_records(2)
    doomed.kill()
    for each in [node("b", 1), node("c", 2), first]:
        finish(each)
    endpoints = column(map(job.seen, "abc"), "PADDLE_CURRENT_ENDPOINT")
    assert job.seen("a")["PADDLE_TRAINER_ENDPOINTS"] == ",".join(endpoints)


@pytest.fixture
def running(job):
    """Three nodes, of which a serves the store, and their workers' process ids."""
    nodes = {"a": job.waiting_node("a", "--heartbeat_timeout=4", nnodes=3)}
    job.await_records(1)
    nodes.update({name: job.waiting_node(name, "--heartbeat_timeout=4", nnodes=3) for name in "bc"})
    return nodes, await_starts(job.partune, 3)


@pytest.mark.parametrize("victim", "ab")
def test_a_failed_worker_ends_the_job_everywhere(partune, running, victim):
    nodes, workers = running
    partune.write(f"fail.{victim}", "")
    for node in nodes.values():
        assert "exited with code 7" in finish(node, 7)
    assert not any(map(is_alive, workers))


@pytest.mark.parametrize("victim, how, message", [
    ("a", "kill", "lost the master node"), ("b", "kill", "no heartbeat"),
    ("a", "terminate", "SIGTERM"), ("b", "terminate", "SIGTERM")])
def test_a_node_that_goes_ends_the_job_everywhere(running, victim, how, message):
    nodes, workers = running
    getattr(nodes.pop(victim), how)()
    for node in nodes.values():
        assert message in finish(node, 1)
    wait_until(lambda: not any(map(is_alive, workers)), "the workers are gone")


def test_a_node_that_finishes_early_disturbs_nobody(partune, running):
    nodes, _ = running
    for name in "bac":  # the server's wait for c outlasts b's record
        partune.write(f"go.{name}", "")
        finish(nodes[name])


def test_jobs_back_to_back_on_one_port(job, partune):
    first = job.waiting_node("a")
    job.await_records(1)
    finish(job.node("b"))
    early = job.node("b2")
    job.await_records(3)
    partune.write("go", "")
    finish(first)
    finish(job.node("a2"))
    finish(early)
    assert sorted(column(map(job.seen, ["a2", "b2"]), "RANK")) == ["0", "1"]

"""Batches through a real API server and controller manager, with kubelet.py for the nodes."""

import json
import re
import shutil
import signal
import subprocess

import pytest

from control_plane import BIN, ControlPlane, Namespace
from kubelet import Kubelet
from launching import finish, read_until
from namespaces import free_port, network  # noqa: F401
from pages import code_blocks
from support import BINARY, ROOT, wait_until


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    servers = ControlPlane(tmp_path_factory.mktemp("kubernetes"))
    try:
        servers.start()
        yield servers
    finally:
        servers.close()


class Cluster:
    """A namespace with a claim, and a batch for it."""

    def __init__(self, control_plane, sweep):
        self.sweep, self.partune = sweep, sweep.partune
        self.folder = sweep.folder / "batch_sweeps"
        self.namespace = Namespace(control_plane)
        self.add_claim("work", "ReadWriteMany")
        self.config = control_plane.write_config(sweep.folder / "kubeconfig", self.namespace.name)
        self.env = {"KUBECONFIG": str(self.config), "PATH": f"{BIN}:/usr/bin:/bin"}
        sweep.configure(task_limit=2)

    def add_claim(self, name, mode):
        self.namespace.call("POST", "persistentvolumeclaims", {
            "metadata": {"name": name},
            "spec": {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}})

    def configure(self, *variations, kubernetes=None, **keys):
        self.partune.write("batch.json", {
            "tuner": "tuner.json", "command": "train.py --tag {{name}}", "nodes": 2,
            "variations": [each if isinstance(each, dict) else {"name": each}
                           for each in variations],
            "kubernetes": {"image": "trainer:1", "volume": {"claim": "work", "path": "."},
                           "node_selector": {"pool": "test"}, **(kubernetes or {})}, **keys})

    def run(self, *flags, **options):
        return self.partune.run("batch", "batch.json", *flags, env=self.env, **options)

    def start(self, *flags):
        return self.partune.start("batch", "batch.json", *flags, env=self.env)

    def status(self, field="state"):
        sweeps = self.partune.json("status", "batch.json", "--json", env=self.env)["sweeps"]
        return {each["name"]: each[field] for each in sweeps}

    def jobs(self):
        return {job["metadata"]["annotations"]["partune/sweep"]: job
                for job in self.namespace.list("jobs")}

    def outcomes(self, name):
        report = self.partune.json("report", self.folder / name / "tuner.db", "--format", "json")
        return [trial["outcome"] for trial in report["trials"]]

    def await_second_trials(self, workers):
        wait_until(lambda: sum(run["settings"]["mbs"] == 2
                               for run in self.sweep.records("settings")) >= workers,
                   "the second trials run")


def ending_of(job):
    return next(((each["type"], each["reason"]) for each in job["status"].get("conditions", [])
                 if each["type"] in ("Complete", "Failed")), None)


@pytest.fixture
def cluster(control_plane, sweep):
    return Cluster(control_plane, sweep)


@pytest.fixture
def kubelet(cluster, network):  # noqa: F811
    folder = cluster.sweep.folder / "node"
    folder.mkdir()
    (folder / "partune").symlink_to(BINARY)  # as an image would have it on its PATH
    stand_in = Kubelet(cluster.namespace, network, folder,
                       cluster.partune.environment({"PATH": f"{folder}:/usr/bin:/bin"}))
    yield stand_in
    stand_in.close()


def test_a_commands_launcher_finds_the_other_pods(cluster, kubelet):
    cluster.partune.write("train.sh", "torchrun --nnodes $NNODES --node_rank $NODE_RANK "
                          "--master_addr $MASTER_ADDR --master_port $MASTER_PORT train.py --mbs 1")
    cluster.configure("bare", {"name": "script", "command": "bash train.sh"}, tuner=None,
                      command="torchrun train.py --mbs 1",
                      tune={"vary": "mbs=1,4", "metric": "ips", "task_limit": 2})
    result = cluster.run("--wait")
    assert result.stdout.count(" 2.00x ") == 2 and "warning" not in result.stderr
    assert {run["env"]["WORLD_SIZE"] for run in cluster.sweep.records("settings")} == {"2"}


def test_sweeps_end_their_jobs_and_only_the_failed_ones_run_again(cluster, kubelet):
    odd = "it's \"$(PARTUNE_JOB_UID)\" $$ `touch hit` #1 \\ {a: [b]}"
    cluster.folder = cluster.sweep.folder / "o'dd, $(JOB_COMPLETION_INDEX) $$ \"*\""
    keys = {"folder": cluster.folder.name, "env": {"ODD": odd}, "args": ["--odd", odd],
            "kubernetes": {"annotations": {"note": odd}}}
    cluster.configure("Good one é", "bad", {"name": "bare", "kubernetes.partune": "/absent"},
                      **keys)
    cluster.sweep.behave({"when": {"tag": "bad"}, "do": "bad_import"})
    assert "warning" not in cluster.run("--wait", expect=1).stderr
    assert cluster.status() == {"Good one é": "finished", "bad": "failed", "bare": "failed"}
    details = cluster.status("detail")
    assert "/absent: No such file" in details["bare"] and details["bad"].startswith("see ")
    jobs = cluster.jobs()
    assert {name: ending_of(job) for name, job in jobs.items()} == {
        "Good one é": ("Complete", "CompletionsReached"), "bad": ("Failed", "PodFailurePolicy"),
        "bare": ("Failed", "PodFailurePolicy")}
    assert len(kubelet.containers) <= 6
    assert jobs["bad"]["metadata"]["annotations"]["note"] == odd

    runs = cluster.sweep.records("settings")
    assert {(run["settings"]["odd"], run["env"]["ODD"], run["env"]["WORLD_SIZE"])
            for run in runs} == {(odd, odd, "2")}
    tokens = {run["env"]["PARTUNE_TOKEN"] for run in runs}
    assert tokens == {jobs[name]["metadata"]["uid"] for name in ("Good one é", "bad")}
    public = [path.read_text(errors="replace") for path in cluster.folder.rglob("*")
              if path.is_file() and path.stat().st_mode & 0o044]
    assert not [text for text in public for token in tokens if token in text]
    for index, log in enumerate(["job.log", "job.1.log"]):
        said = kubelet.started("bad", index)[0].log.read_text()
        assert (cluster.folder / "bad" / log).read_text() == said
    assert "flash_attention_nine" in (cluster.folder / "bad" / "job.log").read_text()

    cluster.sweep.behave()
    cluster.configure("Good one é", "bad", "bare", **keys)
    assert re.findall(r"Submitted (\w+)", cluster.run("--wait").stderr) == ["bad", "bare"]
    assert cluster.jobs()["Good one é"]["metadata"]["uid"] == jobs["Good one é"]["metadata"]["uid"]

    cluster.namespace.call(
        "DELETE", f"jobs/{jobs['bad']['metadata']['name']}?propagationPolicy=Background")
    wait_until(lambda: len(cluster.namespace.list("services")) == 2, "its Service has gone too")
    assert set(cluster.status().values()) == {"finished"}


def test_a_lost_pod_is_replaced_and_costs_only_the_running_trial(cluster, kubelet):
    victims = {"leader evicted": 0, "follower evicted": 1, "leader killed": 0, "follower killed": 1}
    cluster.configure(*victims, {"name": "alone", "nodes": 1, "launch.nproc_per_node": 2},
                      launch={"heartbeat_timeout": 8})
    victims["alone"] = 0
    cluster.sweep.behave({"when": {"mbs": 2}, "do": "wait_for_go"})
    cluster.run()
    cluster.await_second_trials(10)
    lost = {name: kubelet.started(name, index)[0] for name, index in victims.items()}
    for name, container in lost.items():
        container.kill() if "killed" in name else kubelet.evict(container)
    wait_until(lambda: all(each.has_ended for each in lost.values()), "the pods have gone")
    assert "Submitted" not in cluster.run().stderr
    cluster.await_second_trials(20)
    cluster.partune.write("go", "")
    assert "5 of 5 sweeps finished" in cluster.run("--wait").stdout

    jobs = cluster.jobs()
    for name, index in victims.items():
        assert cluster.outcomes(name) == ["ok", "interrupted", "ok"], name
        assert ending_of(jobs[name])[0] == "Complete"
        assert jobs[name]["status"].get("failed", 0) == ("killed" in name)
        assert len(kubelet.started(name, index)) == 2
        assert len(kubelet.started(name, 1 - index)) == (name != "alone")


def test_a_batch_keeps_to_its_cap_and_can_be_cancelled(cluster, kubelet):
    cluster.configure("a", {"name": "b", "kubernetes.node_selector.pool": "none"}, "c",
                      kubernetes={"max_jobs": 2})
    cluster.sweep.behave({"when": {"mbs": 2}, "do": "wait"})
    driver = cluster.start()
    read_until(driver.stderr, "c waits for another job")
    cluster.await_second_trials(2)
    wait_until(lambda: "no node has these labels" in cluster.status("detail")["b"], "b is stuck")
    assert cluster.status() == {"a": "running", "b": "queued", "c": "waiting"}
    assert set(cluster.jobs()) == {"a", "b"}

    cluster.run("--cancel")
    finish(driver, 128 + signal.SIGTERM)
    assert set(cluster.status().values()) == {"cancelled"}
    assert cluster.jobs() == {} and cluster.namespace.list("services") == []
    assert [each.process.poll() for each in kubelet.containers.values()] == [143, 143]

    cluster.sweep.behave()
    cluster.configure("a", "b", kubernetes={"max_jobs": 1})
    assert "2 of 2 sweeps finished" in cluster.run("--wait").stdout
    assert [(run["settings"]["tag"], run["settings"]["mbs"]) for run in cluster.sweep.launches()] \
        == [("a", 1), ("a", 2), ("a", 2), ("b", 1), ("b", 2)]


def test_jobs_are_not_lost_sight_of(cluster, control_plane):
    cluster.add_claim("one-node", "ReadWriteOnce")
    volume = {"claim": "one-node", "path": "."}
    cluster.configure("a", "b", kubernetes={"volume": volume})
    assert cluster.run().stderr.count("use one that is ReadWriteMany") == 1

    control_plane.write_config(cluster.config, "default", port=free_port())
    assert cluster.status() == {"a": "unknown", "b": "unknown"}
    assert "refused" in cluster.run(expect=1).stderr

    control_plane.write_config(cluster.config, "default")
    assert "Submitted" not in cluster.run().stderr
    cluster.configure("a", "b", kubernetes={"volume": volume, "namespace": "default"})
    assert "stop it with --cancel" in cluster.run(expect=2).stderr
    cluster.run("--cancel", "--only", "a")
    assert cluster.status() == {"a": "cancelled", "b": "queued"} and set(cluster.jobs()) == {"b"}


@pytest.mark.parametrize("last, message", [
    ({"pod_spec": {"tolerashuns": []}}, 'unknown field "spec.template.spec.tolerashuns"'),
    ({"resources": {"cpu": 1, "requests": {"cpu": 2}}}, "less than or equal to cpu limit"),
    ({"volume": {"claim": "wrok", "path": "."}}, 'the claim "wrok"')])
def test_what_the_cluster_would_refuse_stops_the_whole_batch(cluster, last, message):
    cluster.configure("a", {"name": "z", "kubernetes": last})
    said = cluster.run(expect=2).stderr
    assert "z cannot be submitted" in said and message in said
    assert cluster.jobs() == {} and cluster.namespace.list("services") == []


def test_the_manuals_own_manifest_runs_a_sweep(cluster, kubelet):
    manual = (ROOT / "docs/cluster.md").read_text()
    manifest, = (block for block in re.findall(r"```yaml\n(.*?)```", manual, re.S)
                 if "kind: Job" in block)
    subprocess.run([BIN / "kubectl", "create", "--filename=-"], check=True, text=True,
                   input=manifest.replace("/mnt/training/llama", str(cluster.sweep.folder)),
                   env=cluster.partune.environment(cluster.env))
    ending = wait_until(lambda: ending_of(cluster.namespace.list("jobs")[0]), "the Job has ended")
    assert ending[0] == "Complete"
    assert [outcome for _, outcome in cluster.sweep.outcomes()] == ["ok", "ok"]
    assert {run["env"]["WORLD_SIZE"] for run in cluster.sweep.records("settings")} == {"2"}


def test_the_manuals_batch_is_accepted(cluster):
    example, = (block for block in code_blocks("batch.md", "yaml") if "kubernetes:" in block)
    cluster.add_claim("training", "ReadWriteMany")
    cluster.partune.write("llama.yaml", example.replace("/mnt/training", str(cluster.sweep.folder)))
    shutil.copy(BINARY, cluster.sweep.folder / "partune")
    cluster.partune.binary = cluster.sweep.folder / "partune"
    assert "warning" not in cluster.partune.run("batch", "llama.yaml", env=cluster.env).stderr
    jobs = cluster.jobs()
    assert {name: job["spec"]["completions"] for name, job in jobs.items()} == \
        {"nodes-2": 2, "nodes-4": 4}
    folder = cluster.sweep.folder / "llama_sweeps" / "nodes-2"
    assert f"\n{cluster.partune.binary} launch " in (folder / "job.sh").read_text()
    assert json.loads((folder / "job.json").read_text())["items"][1]["metadata"]["name"] == \
        jobs["nodes-2"]["metadata"]["name"]

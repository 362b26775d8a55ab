"""Real Paddle jobs end with the same weights, bit for bit, under Paddle's launcher and ours."""

import json
import re
from contextlib import closing
from pathlib import Path

import pytest

from namespaces import Etcd, Network, require_namespaces
from real_paddle import OURS, PADDLE, Node, need_paddle
from support import ROOT

SCRIPT = Path(__file__).with_name("paddle_train.py")


class Cluster:
    def __init__(self, folder, network):
        self.folder, self.network = folder, network
        self.machines = [network.add_machine(), network.add_machine()]
        self.meet = f"--master {self.machines[0].address}:8090 --nnodes 2"

    def start(self, name, launchers, flags, kind, env=None):
        """A node for each launcher."""
        return [Node(machine, self.folder / name / f"node{index}", launcher,
                     [*flags.split(), SCRIPT, kind], env or {})
                for index, (machine, launcher) in enumerate(zip(self.machines, launchers))]

    def train(self, *args, **options):
        return weights_of(self.start(*args, **options))


def weights_of(nodes):
    """Those that both ranks have."""
    for node in nodes:
        assert node.wait() == 0, node.output()
    saved = {path.name: path.read_text()
             for node in nodes for path in node.folder.glob("weights.*")}
    assert saved.keys() == {"weights.0", "weights.1"} and saved["weights.0"] == saved["weights.1"]
    return saved["weights.0"]


@pytest.fixture(scope="module")
def paddles_weights(tmp_path_factory):
    """Of two data-parallel workers on one node."""
    need_paddle()
    require_namespaces()
    folder = tmp_path_factory.mktemp("paddle")
    with closing(Network(folder)) as network:
        return Cluster(folder, network).train("one", [PADDLE], "--nproc_per_node 2", "plain")


@pytest.fixture
def cluster(tmp_path):
    need_paddle()
    require_namespaces()
    with closing(Network(tmp_path)) as network:
        yield Cluster(tmp_path, network)


def test_data_parallel_with_a_cpu_build_on_a_host_with_gpus(cluster, paddles_weights):
    (cluster.folder / "gpus.json").write_text(json.dumps({"cards": 1, "processes": []}))
    env = {"PATH": f"{ROOT}/tests/launcher/stand_in:/usr/bin:/bin",
           "STAND_IN_GPUS": str(cluster.folder / "gpus.json")}
    [node] = cluster.start("ours", [OURS], "--nproc_per_node 2", "plain", env)
    assert weights_of([node]) == paddles_weights
    assert "is a CPU build" in node.output()
    listed = {"CUDA_VISIBLE_DEVICES": "0,1"}  # which fails under Paddle's launcher
    assert cluster.train("listed", [OURS], "", "plain", listed) == paddles_weights


@pytest.mark.parametrize("launchers",
                         [(PADDLE, PADDLE), (OURS, OURS), (PADDLE, OURS), (OURS, PADDLE)],
                         ids=["paddle", "ours", "paddle_serves", "we_serve"])
def test_data_parallel_on_two_nodes(cluster, paddles_weights, launchers):
    assert cluster.train("job", launchers, cluster.meet, "plain") == paddles_weights


def test_sharding(cluster):
    paddles = cluster.train("paddle", [PADDLE], "--nproc_per_node 2", "sharding")
    [node] = cluster.start("ours", [OURS], "--nproc_per_node 2", "sharding")
    assert weights_of([node]) == paddles
    assert re.search("moments held: [123]\n", node.output())  # of four parameters


def test_a_plan_from_auto_parallel_config(cluster, paddles_weights):
    config = cluster.folder / "config.json"
    config.write_text('{"tuner_run_mode": "tuner_and_run"}')
    flags = f"--nproc_per_node 2 --auto_parallel_config {config}"
    paddles = cluster.train("paddle", [PADDLE], flags, "planned")
    assert cluster.train("ours", [OURS], flags, "planned") == paddles != paddles_weights


# A race in Paddle's launcher can end the job instead of restarting it, often so on several nodes.
@pytest.mark.parametrize("launchers", [[PADDLE], [OURS, OURS]], ids=["paddle", "ours"])
def test_an_elastic_job_resumes_after_a_failure(cluster, paddles_weights, launchers):
    etcd = Etcd(cluster.folder, cluster.network.hub)
    try:
        # etcd3's messages were generated for an old protobuf.
        env = {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"}
        flags = (f"--master {etcd.url} --elastic_level 1 "
                 f"--nnodes {len(launchers)} --nproc_per_node {2 // len(launchers)}")
        for job in ("first", "second", "third"):
            nodes = cluster.start(job, launchers, f"{flags} --job_id {job}", "fails_once", env)
            if launchers != [PADDLE] or nodes[0].wait() == 0:
                break
        assert weights_of(nodes) == paddles_weights
    finally:
        etcd.stop()
    assert all("resumed at step 3" in node.output() for node in nodes)

"""A trainer that computes nothing. Its speed and memory follow from its layout.

Every worker appends what it was given to runs.jsonl in the working directory. A behaviour.json
there may hold rules, {"when": {setting: value}, "do": action, "rank": r, "times": n}, of which the
first that applies is followed. "when" may also name "trial", the count of launches so far.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

RANK = int(os.environ["RANK"])
RUNS = Path("runs.jsonl")
FAILURES = {
    "oom": "RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate",
    "gpu_oom": "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB",
    "port_taken": "torch.distributed.DistNetworkError: name: EADDRINUSE, address already in use",
    "peer_gone": "RuntimeError: [gloo/transport/tcp/pair.cc:598] Connection closed by peer",
    "disk_full": "OSError: [Errno 28] No space left on device",
    "ecc": "RuntimeError: CUDA error: uncorrectable ECC error encountered",
}


def read_settings():
    settings = {"mp": 1, "pp": 1, "mbs": 1, "steps": 8}
    words = iter(sys.argv[1:])
    for word in words:
        if word.startswith("--"):
            value = next(words)
            settings[word[2:]] = int(value) if value.isdigit() else value
        elif word.endswith(".json"):
            settings.update(json.loads(Path(word).read_text()))
    return settings


def record(**fields):
    with RUNS.open("a") as runs:
        runs.write(json.dumps({"rank": RANK, "pid": os.getpid(), **fields}) + "\n")


def launches():
    lines = RUNS.read_text().split("\n")[:-1] if RUNS.exists() else []  # whole lines only
    return [run for run in map(json.loads, lines) if "settings" in run]


def await_neighbours():
    """A failure gets them stopped, and each must have counted this launch by then."""
    log_dir = os.environ.get("PADDLE_LOG_DIR")
    while len({run["rank"] for run in launches() if run["env"].get("PADDLE_LOG_DIR") == log_dir}) \
            < int(os.environ["LOCAL_WORLD_SIZE"]):
        time.sleep(0.01)


def choose_action(settings):
    earlier = [run for run in launches() if run["rank"] == RANK]
    facts = {**settings, "trial": len(earlier) + 1}
    behaviour = Path("behaviour.json")
    for rule in json.loads(behaviour.read_text()) if behaviour.exists() else []:
        done = sum(run["action"] == rule["do"] for run in earlier)
        if rule.get("when", {}).items() <= facts.items() and rule.get("rank", RANK) == RANK \
                and done < rule.get("times", done + 1):
            return rule["do"]
    return "train"


def train(settings, loss="2.5"):
    speed = 1000 * settings["mbs"] ** 0.5 / settings["mp"] / settings["pp"] ** 0.5
    print(f"peak_memory_mib: {1000 * settings['mbs'] / settings['mp'] / settings['pp']}")
    if RANK == int(os.environ["WORLD_SIZE"]) - 1:
        for step in range(1, settings["steps"] + 1):
            print(f"step {step} | loss {loss} | ips: {speed / (5 if step == 1 else 1):.3f}")


def train_on_batch(settings):
    """For a run that is told its batch: a step takes as long as each worker's share of it."""
    workers = int(os.environ["WORLD_SIZE"])
    cost = settings["mp"] ** 0.5 * settings["pp"] ** 0.25 / settings["mbs"] ** 0.5
    step_s = settings["batch"] / workers * cost * (0.8 if settings.get("overlap") else 1)
    if RANK == workers - 1:
        for step in range(1, settings["steps"] + 1):
            ips = settings["batch"] / step_s
            print(f"step {step} | ips: {ips:.6f} | step_time: {step_s:.6f} | "
                  f"own_speed: {ips / workers:.6f}")


def wait_for_ever():
    record(waiting=True)
    time.sleep(3600)


def main():
    settings = read_settings()
    action = choose_action(settings)
    record(settings=settings, action=action, argv=sys.argv[1:], env=dict(os.environ))
    if action in (*FAILURES, "bad_import", "crash"):
        await_neighbours()
    if action == "outlive_node_1":
        log = Path("../n1", os.environ["PARTUNE_TRIAL"], "node_1/workerlog.0")
        while not (log.exists() and log.read_text()):
            time.sleep(0.02)
        action = "peer_gone"
    if action in FAILURES:
        sys.exit(FAILURES[action])
    if action == "bad_import":
        __import__("flash_attention_nine")
    if action == "ignore_term":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if action in ("wait", "ignore_term"):
        wait_for_ever()
    while action == "wait_for_go" and not Path("go").exists():
        time.sleep(0.02)
    if action == "daemon":
        child = subprocess.Popen(["sh", "-c", "trap '' TERM; sleep 3600"], start_new_session=True)
        record(child=child.pid)

    if "batch" in settings:
        train_on_batch(settings)
    else:
        train(settings, loss="nan" if action == "nan" else "2.5")
    if "output_dir" in settings:
        Path(settings["output_dir"]).mkdir(parents=True, exist_ok=True)
        Path(settings["output_dir"], f"rank{RANK}").write_text("checkpoint")
    if action == "crash":
        raise RuntimeError("the shapes do not match")
    if action == "linger":
        print("Training completed")
    if action == "complain_when_stopped":
        signal.signal(signal.SIGTERM, lambda *_: sys.exit("RuntimeError: Connection reset by peer"))
    if action == "hog":
        print("peak_memory_mib: 9000")
    if action in ("linger", "complain_when_stopped", "hog"):
        wait_for_ever()


if __name__ == "__main__":
    main()

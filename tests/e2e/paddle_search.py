"""Runs in Paddle's Python. Drives its AutoTuner class, which starts and kills nothing, over tuner
files from stdin, and prints each one's candidates and the trials that it would run."""

import copy
import json
import sys

from paddle.distributed.auto_tuner.tuner import AutoTuner


def search(keys, nodes, gpus_per_node, memory_rule):
    tuner = AutoTuner({**keys, "nodes": nodes, "gpus_per_node": gpus_per_node,
                       "num_gpus": nodes * gpus_per_node})
    candidates, trials = copy.deepcopy(tuner.algo.all_tasks), []
    while config := tuner.search_once():
        trials.append(dict(config))
        fits = eval(memory_rule, {**config, "recomputes": int(bool(config["use_recompute"]))})
        config.update(time=100 if fits else -1, max_mem_usage=1000 if fits else "OOM")
        tuner.add_cfg(config)
    return {"candidates": candidates, "trials": trials}


json.dump({name: search(**case) for name, case in json.load(sys.stdin).items()}, sys.stdout)

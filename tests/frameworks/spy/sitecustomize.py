"""Notes in $SPY_NOTES what each worker really trains with, whatever its settings say.

A note has the trial's name, the number of workers, a micro batch, and whether a layer ran again
during the backward pass.
"""

import importlib.abc
import importlib.util
import json
import os
import sys

noted = set()


def note(micro_batch=None, recomputes=False):
    line = json.dumps({
        "trial": os.environ.get("PARTUNE_TRIAL"), "micro_batch": micro_batch,
        "recomputes": recomputes,
        "has_rank": bool({"LOCAL_RANK", "PADDLE_TRAINER_ID"} & set(os.environ)),
        "workers": int(os.environ.get("PADDLE_TRAINERS_NUM", os.environ.get("WORLD_SIZE", 1)))})
    if line not in noted:
        noted.add(line)
        with open(os.environ["SPY_NOTES"], "a") as notes:
            notes.write(line + "\n")


def watch_calls(layer_class, is_in_backward):
    original = layer_class.__call__

    def call(layer, *args, **options):
        if is_in_backward():
            note(recomputes=True)
        elif layer.training and type(layer).__name__ == "Embedding" and args:
            note(micro_batch=int(args[0].shape[0]))
        return original(layer, *args, **options)
    layer_class.__call__ = call


def watch_torch(torch):
    watch_calls(torch.nn.Module, lambda: torch._C._current_graph_task_id() != -1)


def watch_paddle(paddle):
    passes = []
    original = paddle.Tensor.backward

    def backward(*args, **options):
        passes.append(1)
        try:
            return original(*args, **options)
        finally:
            passes.pop()
    paddle.Tensor.backward = backward
    watch_calls(paddle.nn.Layer, lambda: passes)
    if not paddle.device.is_compiled_with_cuda():
        paddle.device.synchronize = lambda *args: None  # PaddleFormers calls it on CPUs too


class AfterImport(importlib.abc.MetaPathFinder):
    watchers = {"torch": watch_torch, "paddle": watch_paddle}
    is_finding = False

    def find_spec(self, name, path, target=None):
        if name not in self.watchers or self.is_finding:
            return None
        self.is_finding = True
        spec = importlib.util.find_spec(name)
        self.is_finding = False
        if spec is not None:
            load = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (load(module), self.watchers[name](module))
        return spec


sys.meta_path.insert(0, AfterImport())

"""Attaches the probe to Paddle."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from partune_probe import Probe, careful


def watch(paddle: Any) -> None:
    PaddleProbe(paddle).install()


class PaddleProbe(Probe):
    def attach(self, seed: int) -> None:
        paddle = self.framework
        paddle.seed(seed)
        self.module_class, self.data_package = paddle.nn.Layer, paddle.io
        self.is_compiling = lambda: not paddle.in_dynamic_mode()
        self.wrap(paddle.optimizer.Optimizer, "__init__", self.around_new_optimizer)
        self.wrap(paddle.optimizer.AdamW, "__init__", self.around_new_optimizer)
        # AdamW has a step() of its own, and minimize() calls none.
        self.wrap(paddle.optimizer.Optimizer, "_apply_optimize", self.around_update)
        self.wrap(paddle.optimizer.Optimizer, "set_lr", self.around_new_rate)
        self.pace.watch_schedulers(paddle.optimizer.lr)
        self.wrap(paddle.Tensor, "backward", self.around_backward)
        self.wrap(paddle.autograd, "backward", self.around_backward)
        self.wrap(paddle.io.DataLoader, "__iter__", self.around_new_iterator)
        iterators = paddle.io.dataloader.dataloader_iter
        for each in (iterators._DataLoaderIterSingleProcess, iterators._DataLoaderIterMultiProcess):
            self.wrap(each, "__next__", self.around_next_batch)
        self.wrap(paddle.io.DataLoader, "__init__", self.around_new_loader)
        self.wrap(paddle.io.dataloader.fetcher._MapDatasetFetcher, "fetch", self.around_fetch)

    def around_new_rate(self, original: Any, *args: Any, **options: Any) -> Any:
        self.pace.was_rate_set = True
        return original(*args, **options)

    def around_new_iterator(self, original: Any, loader: Any) -> Any:
        if self.is_rehearsal:
            self.find_longest(loader.dataset)  # or each of its workers would, in every epoch
        return super().around_new_iterator(original, loader)

    def around_fetch(self, original: Any, fetcher: Any, indices: Any, *args: Any) -> Any:
        """Without workers a thread loads ahead, and so its time shows in no wait."""
        if self.is_rehearsal:
            indices = self.with_longest(fetcher.dataset, indices)
        started_s = time.perf_counter()
        batch = original(fetcher, indices, *args)
        self.loading_s += time.perf_counter() - started_s
        return batch

    def around_new_optimizer(self, original: Any, *args: Any, **options: Any) -> None:
        original(*args, **options)
        self.saw_optimizer()

    def around_update(self, original: Any, optimizer: Any, *args: Any, **options: Any) -> Any:
        result = original(optimizer, *args, **options)
        self.saw_pairs(optimizer, options["params_grads"] if len(args) < 3 else args[2])
        return result

    @careful
    def saw_pairs(self, optimizer: Any, pairs: Any) -> None:
        pairs = pairs["params"] if isinstance(pairs, Mapping) else pairs
        self.saw_update((pair for pair in pairs if pair[1] is not None and pair[1].is_dense()),
                        optimizer.get_lr())

    def is_trained(self, parameter: Any) -> bool:
        return not parameter.stop_gradient

    def layers_of(self, module: Any) -> list[Any]:
        return module.sublayers()

    def as_floats(self, tensor: Any, like: Any = None) -> Any:
        floats = tensor.detach().astype("float32")
        return floats if like is None else floats.to(like.place)

    def sum_of_squares(self, tensors: list[Any]) -> Any:
        norm = self.framework.linalg.vector_norm
        return sum(self.as_floats(norm(each.detach())).square() for each in tensors)

    def rate_of(self, scheduler: Any) -> Any:
        return scheduler()

    def random_state(self) -> Any:
        return [each.__getstate__() for each in self.framework.get_rng_state()]

    def memory(self) -> dict[str, float]:
        if not self.framework.get_device().startswith("gpu"):
            return {}
        cuda = self.framework.device.cuda
        return {"reserved_mib": cuda.max_memory_reserved() / 2**20,
                "allocated_mib": cuda.max_memory_allocated() / 2**20}

    def now(self) -> tuple[float, Any]:
        if self.framework.get_device() != "cpu":
            self.framework.device.synchronize()  # reading its tensors would wait for that anyway
        return time.perf_counter(), None

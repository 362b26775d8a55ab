"""Attaches the probe to PyTorch."""

from __future__ import annotations

import sys
import time
import weakref
from typing import Any

from partune_probe import COMPARED_STEPS, Probe, careful

COLLECTIVES = ("all_reduce", "all_gather", "all_gather_into_tensor", "reduce", "reduce_scatter",
               "reduce_scatter_tensor", "all_to_all", "all_to_all_single", "broadcast", "barrier")


def watch(torch: Any) -> None:
    TorchProbe(torch).install()


class WatchedGroup(dict):
    """Stands for an optimizer's group between two passes, to see whether its rate is set."""

    def __init__(self, group: Any, probe: Probe) -> None:
        super().__init__(group)
        self.group, self.probe = group, probe

    def __getitem__(self, key: str) -> Any:
        return self.group[key]

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        self.group[key] = value
        self.probe.pace.was_rate_set |= key == "lr"

    def __reduce__(self) -> Any:
        return dict, (self.group,)


class TorchProbe(Probe):
    def attach(self, seed: int) -> None:
        torch = self.framework
        torch.manual_seed(seed)
        self.module_class, self.data_package = torch.nn.Module, torch.utils.data
        self.accelerator: Any = None  # torch.cuda or its like
        self.stream: Any = None  # on which it computes
        self.optimizers: Any = weakref.WeakSet()
        compiler = getattr(torch, "compiler", None)
        self.is_compiling = getattr(compiler, "is_dynamo_compiling", self.is_compiling)
        self.wrap(torch.optim.Optimizer, "__init__", self.around_new_optimizer)
        self.pace.watch_schedulers(torch.optim.lr_scheduler)
        self.wrap(torch.autograd, "backward", self.around_backward)
        self.wrap(torch.nn.utils, "clip_grad_norm_", self.around_clipping)
        self.wrap(torch.autocast, "__init__", self.around_autocast)
        loading = torch.utils.data.dataloader
        self.wrap(loading.DataLoader, "__init__", self.around_new_loader)
        self.wrap(loading.DataLoader, "__iter__", self.around_new_iterator)
        self.wrap(loading._BaseDataLoaderIter, "__next__", self.around_next_batch)
        if self.is_rehearsal:
            self.wrap(loading._BaseDataLoaderIter, "_next_index", self.around_next_indices)
        for name in filter(vars(torch.distributed).__contains__, COLLECTIVES):
            self.wrap(torch.distributed, name, self.around_collective)

    def around_collective(self, original: Any, *args: Any, **options: Any) -> Any:
        has_begun = self.begin_exchange()
        try:
            return original(*args, **options)
        finally:
            if has_begun:
                self.end_exchange()

    @careful
    def begin_exchange(self) -> bool:
        if self.exchange_start or not 0 < self.steps + bool(self.step.end) < COMPARED_STEPS:
            return False
        is_beside_compute = self.stream and self.accelerator.current_stream() != self.stream
        if self.place()[1] > 1 and not is_beside_compute and not self.is_capturing():
            self.exchange_start = self.now()
        return self.exchange_start is not None

    def watch_last_gradient(self, loss: Any) -> None:
        """DDP and FSDP wait for their reductions in callbacks that are queued after this one."""
        if self.steps < COMPARED_STEPS and self.place()[1] > 1 and loss.grad_fn:
            engine = self.framework.autograd.Variable._execution_engine
            loss.register_hook(lambda _: engine.queue_callback(
                lambda: self.is_in_backward and self.begin_exchange()))

    def around_new_optimizer(self, original: Any, optimizer: Any, *args: Any,
                             **options: Any) -> None:
        original(optimizer, *args, **options)
        self.watch_optimizer(optimizer)

    @careful
    def watch_optimizer(self, optimizer: Any) -> None:
        self.optimizers.add(optimizer)
        optimizer_class = type(optimizer)
        if not hasattr(optimizer_class.step, "is_probed"):
            self.wrap(optimizer_class, "step", self.around_step)
            optimizer_class.step.is_probed = True
        self.saw_optimizer()

    @careful
    def watch_rates(self, wanted: bool) -> None:
        for groups in (getattr(each, "param_groups", None) for each in self.optimizers):
            if groups and isinstance(groups[0], WatchedGroup):
                groups[0] = groups[0].group
            if groups and wanted and type(groups[0]) is dict:
                groups[0] = WatchedGroup(groups[0], self)

    def around_step(self, original: Any, optimizer: Any, *args: Any, **options: Any) -> Any:
        self.watch_rates(False)
        result = original(optimizer, *args, **options)  # a closure makes the gradients in there
        self.saw_step(optimizer)
        return result

    @careful
    def saw_step(self, optimizer: Any) -> None:
        groups = optimizer.param_groups
        parameters = (each for group in groups for each in group["params"])
        if self.steps == 0:
            first: Any = next((each for group in groups for each in group["params"]), None)
            first = first if self.root is None else next(self.root.parameters())
            kind = first.device.type
            if kind != "cpu" and hasattr(getattr(self.framework, kind, None), "Event"):
                self.accelerator = getattr(self.framework, kind)
                self.stream = getattr(self.accelerator, "current_stream", lambda: None)()
            dynamo = sys.modules.get("torch._dynamo.utils")
            self.note("is_compiled", bool(dynamo and dynamo.counters["stats"]["unique_graphs"]))
            if "parameters" not in self.facts:
                self.describe([each for group in groups for each in group["params"]], [])
        # The fused optimizers undo a loss scale as they go, and leave it in the gradients.
        self.saw_update(((each, each.grad) for each in parameters if each.grad is not None),
                        groups[0].get("lr") or 0, getattr(optimizer, "grad_scale", None))

    def around_autocast(self, original: Any, context: Any, *args: Any, **options: Any) -> None:
        original(context, *args, **options)
        if self.steps == 0 and getattr(context, "_enabled", False):
            self.note("autocast", str(context.fast_dtype).split(".")[-1])

    def around_next_indices(self, original: Any, iterator: Any) -> Any:
        return self.with_longest(iterator._dataset, original(iterator))

    def is_trained(self, parameter: Any) -> bool:
        return parameter.requires_grad

    def layers_of(self, module: Any) -> list[Any]:
        return list(module.modules())

    def as_floats(self, tensor: Any, like: Any = None) -> Any:
        floats = self.local_part(tensor).float()
        return floats if like is None else floats.to(like.device)

    def local_part(self, tensor: Any) -> Any:
        tensor = self.framework.as_tensor(tensor).detach()
        tensor = tensor.to_local() if hasattr(tensor, "to_local") else tensor
        return tensor.coalesce().values() if tensor.is_sparse else tensor

    def sum_of_squares(self, tensors: list[Any]) -> Any:
        norms = self.framework._foreach_norm([self.local_part(each) for each in tensors])
        together = self.framework.stack([each.to(norms[0].device) for each in norms])
        return together.float().square().sum()

    def rate_of(self, scheduler: Any) -> Any:
        return scheduler.optimizer.param_groups[0]["lr"]

    def random_state(self) -> Any:
        return [each.get_rng_state().tolist()
                for each in (self.framework, self.accelerator) if each]

    def place(self) -> tuple[int, int]:
        group = self.framework.distributed
        if group.is_available() and group.is_initialized():
            self.known_place = group.get_rank(), group.get_world_size()
        return getattr(self, "known_place", None) or super().place()

    def is_capturing(self) -> bool:
        cuda = self.framework.cuda
        return cuda.is_initialized() and cuda.is_current_stream_capturing()

    def memory(self) -> dict[str, float]:
        if not hasattr(self.accelerator, "memory_stats_as_nested_dict"):
            return {}
        figures = self.accelerator.memory_stats_as_nested_dict()
        return {f"{kind}_mib": figures[f"{kind}_bytes"]["all"]["peak"] / 2**20
                for kind in ("reserved", "allocated")}

    def fetch(self, value: Any) -> Any:
        is_tensor = isinstance(value, self.framework.Tensor)
        return value.to("cpu", non_blocking=self.accelerator is not None) if is_tensor else value

    def now(self) -> tuple[float, Any]:
        event = self.accelerator and self.accelerator.Event(enable_timing=True)
        if event:
            event.record()
        return time.perf_counter(), event

"""Reports each optimizer step of a PyTorch or Paddle job, as lines of JSON in $PARTUNE_PROBE.

It decides nothing; tuner/observe/probe_reader.cc reads the lines. Under $PARTUNE_REHEARSAL it also
brings the later phases of the job forward. $PARTUNE_STUDY asks for "origins" or "cache" as well.
"""

from __future__ import annotations

import atexit
import collections
import contextlib
import dis
import fcntl
import functools
import gc
import importlib
import json
import math
import os
import random
import signal
import stat
import sys
import time
import weakref
from collections.abc import Mapping
from typing import Any, Callable, Iterator

COMPARED_STEPS = 8  # only these get a norm, which reads every gradient
STEPS_WITH_LOSS = 40
MOST_UPDATES_IN_STEP = 8
REHEARSED_STEPS = 2  # the optimizer's state exists only from the second
LEAST_STEPS_AHEAD = 2000
SHARE_OF_TIME_TO_LOOK_AHEAD = 0.02
LONGEST_LOOK_AHEAD_S = 3
LARGEST_WATCHED_WEIGHT = 1_000_000
LONGEST_SCAN_S = 10
LONGEST_SCAN_OF_EQUALS_S = 1
LONGEST_EVALUATION_S = 30
LONGEST_CHILD_S = 15
SAMPLES_TO_SEE_EQUAL = 200
SEED = 20_250_101
COLLECTIVES = ("all_reduce", "all_gather", "all_gather_into_tensor", "reduce", "reduce_scatter",
               "reduce_scatter_tensor", "all_to_all", "all_to_all_single", "broadcast", "barrier")


def watch(framework: Any) -> None:
    (TorchProbe if framework.__name__ == "torch" else PaddleProbe)(framework).install()


def careful(method: Callable[..., Any]) -> Callable[..., Any]:
    """After any error of its own, the probe says so and leaves the job alone."""
    def run(probe: Probe, *args: Any) -> Any:
        try:
            return None if probe.is_off else method(probe, *args)
        except Exception as error:
            probe.is_off = True
            probe.send({"error": f"{method.__name__}: {type(error).__name__}: {error}"})
    return run


def callers() -> Iterator[Any]:
    """The objects whose methods have led here, the nearest first."""
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        if frame.f_code.co_varnames[:1] == ("self",):
            yield frame.f_locals.get("self")


def caller_with(attribute: str) -> Any:
    return next((each for each in callers() if attribute in getattr(each, "__dict__", ())), None)


class Step:
    def __init__(self) -> None:
        # Of numbers or tensors. Reading a tensor would wait for its device.
        self.sums: dict[str, Any] = collections.defaultdict(int)
        self.batches: list[Any] = []  # from loaders, for want of calls of the model
        self.updated: set[int] = set()
        self.updates = 0
        self.own_s = 0.0  # that the norm took on the host
        self.backward_end: Any = None
        self.end: Any = None  # a moment, once an optimizer has stepped
        self.exchanges: list[tuple[Any, Any]] = []  # spans of waiting for other workers
        self.in_optimizer = slice(0)  # those of them since the last backward pass


class Probe:
    """What PyTorch and Paddle have in common."""

    module_class: Any
    data_package: Any
    is_compiling: Callable[[], bool] = staticmethod(lambda: False)

    def __init__(self, framework: Any) -> None:
        self.framework = framework
        self.is_off = False
        self.is_rehearsal = "PARTUNE_REHEARSAL" in os.environ
        self.facts: dict[str, Any] = {}
        self.step = Step()
        self.steps = 0
        self.samples_sent = 0.0
        self.start: Any = None
        self.unsent: collections.deque[tuple[Any, Step, Any, dict[str, Any]]] = collections.deque()
        self.root: Any = None  # the module that the training calls first
        self.root_trains = True  # some models are trained in evaluation mode
        self.is_evaluating = False
        self.plain_call: Any = None  # Module.__call__, while every module is watched
        self.is_in_backward = False
        self.exchange_start: Any = None
        self.batch_size: int | None = None  # of the loader that last gave a batch
        self.randomness: Any = None
        self.was_rate_set = False  # since the last backward pass of this step
        self.steps_with_rates: set[int] = set()  # that were set between their passes
        self.born_s = time.monotonic()
        self.schedule_calls: list[Any] = []  # from the first update to the second
        self.is_in_schedule = False
        self.copied_weights: list[tuple[Any, Any]] = []  # each with its value a pass ago
        self.is_hurrying = False
        self.has_trainer = False
        self.longest: dict[int, int | None] = {}  # by data set
        self.loader_lines: dict[int, str] = {}  # the same
        self.first_loader: dict[str, Any] = {}  # that of the training, until its first step
        self.training_data = 0  # the id of its data set
        self.evaluations_s = 0.0  # that their loaders took to restart, in this epoch
        self.last_epochs: dict[int, tuple[int, float]] = {}  # batches, and seconds to end

    @careful
    def install(self) -> None:
        # A job that sets no seed may draw any, so all trials get the same weights and data.
        seed = SEED + self.place()[0]
        random.seed(seed)
        if "numpy" in sys.modules:
            __import__("numpy.random").random.seed(seed)
        self.attach(seed)
        atexit.register(self.finish)

    def send(self, record: dict[str, Any]) -> None:
        record["rank"], record["workers"] = self.place()
        try:
            with open(os.environ["PARTUNE_PROBE"], "a") as file:
                file.write(json.dumps(record) + "\n")
        except (OSError, KeyError):
            self.is_off = True

    def note(self, name: str, value: Any) -> None:
        if self.facts.get(name) != value:
            self.facts[name] = value
            self.send({"facts": {name: value}})

    def wrap(self, owner: Any, name: str, around: Callable[..., Any]) -> None:
        original, is_compiling = getattr(owner, name), self.is_compiling

        @functools.wraps(original)
        def wrapper(*args: Any, **options: Any) -> Any:
            if is_compiling() or self.is_off:
                return original(*args, **options)
            return around(original, *args, **options)
        setattr(owner, name, wrapper)

    # Modules. All are watched only until the first one trains, since each call would cost time.

    @careful
    def watch_all_modules(self, wanted: bool) -> None:
        if wanted and self.plain_call is None:
            self.plain_call = self.module_class.__call__
            self.wrap(self.module_class, "__call__", self.around_any_module)
        elif not wanted and self.plain_call is not None:
            self.module_class.__call__, self.plain_call = self.plain_call, None

    def around_any_module(*args: Any, **options: Any) -> Any:
        self, original, module, *inputs = args
        if self.is_the_root(module):
            return self.around_root(original, module, *inputs, **options)
        return original(module, *inputs, **options)

    @careful
    def is_the_root(self, module: Any) -> bool:
        if self.is_in_backward:
            self.saw_recomputing()
        if self.root is not None or self.is_in_backward or not self.framework.is_grad_enabled():
            return False
        if not any(map(self.is_trained, module.parameters())):
            return False
        self.root, self.root_trains = module, module.training
        self.step.batches.clear()
        self.watch_all_modules(False)
        self.wrap(type(module), "__call__", self.around_root)
        self.describe(list(module.parameters()), self.layers_of(module))
        return True

    @careful
    def saw_recomputing(self) -> None:
        self.note("recomputes", True)
        self.watch_all_modules(False)

    def around_root(*args: Any, **options: Any) -> Any:
        self, original, module, *inputs = args
        if self.is_in_backward:
            self.saw_recomputing()
        elif module is self.root:
            self.saw_root(inputs, options)
        return original(module, *inputs, **options)

    @careful
    def saw_root(self, inputs: list[Any], options: dict[str, Any]) -> None:
        self.close_step()
        self.is_evaluating = self.root.training != self.root_trains
        if self.is_evaluating:
            self.step.sums["paused"] = 1
            self.step.batches.clear()
            self.note("evaluation", True)
        elif self.framework.is_grad_enabled():
            self.count([*inputs, options])

    def describe(self, parameters: list[Any], layers: list[Any]) -> None:
        sizes: dict[str, int] = collections.Counter()
        for each in parameters:
            shape = getattr(each, "ds_shape", each.shape)  # ZeRO-3 keeps none of it here
            sizes[str(each.dtype).split(".")[-1].lower()] += product(shape)
        self.note("parameters", sum(sizes.values()))
        self.note("weights", max(sizes, key=sizes.__getitem__))
        self.note("batch_norm", any("BatchNorm" in type(each).__name__ and each.training
                                    for each in layers))

    # Batches

    def tensors_in(self, value: Any, name: Any = None) -> Iterator[tuple[Any, Any]]:
        if isinstance(value, self.framework.Tensor):
            if value.ndim > 0:
                yield name, value
        elif isinstance(value, Mapping):
            for key, item in value.items():
                yield from self.tensors_in(item, key)
        elif isinstance(value, (list, tuple)):
            for item in value:
                yield from self.tensors_in(item, name)

    def count(self, batch: Any) -> None:
        found = list(self.tensors_in(batch))
        if not found or self.is_capturing():
            return
        sums, first, named = self.step.sums, found[0][1], dict(found)
        shape = list(first.shape)
        is_time_first = shape[0] != self.batch_size and shape[1:2] == [self.batch_size]
        samples = shape[1] if is_time_first else shape[0]
        sums["micro_batch"] = max(sums["micro_batch"], samples)
        sums["elements"] += product(shape)
        mask, places = named.get("attention_mask"), named.get("position_ids")
        if mask is not None and mask.ndim == 2:
            mask = mask != 0
            sums["tokens"] += mask.sum()
            sums["positions"] += product(mask.shape)
        elif places is not None and list(places.shape[:-1]) == [1]:  # packed without padding
            samples = (places == 0).sum()
            sums["tokens"] += places.shape[1]
            sums["positions"] += places.shape[1]
        sums["samples"] += samples
        if self.steps < COMPARED_STEPS:
            values = self.as_floats(first).abs()
            is_masked = mask is not None and list(mask.shape) == shape
            sums["data"] += (values * self.as_floats(mask) if is_masked else values).sum()

    def around_new_loader(self, original: Any, loader: Any, *args: Any, **options: Any) -> None:
        original(loader, *args, **options)
        self.saw_loader(loader, sys._getframe(2))

    @careful
    def saw_loader(self, loader: Any, caller: Any) -> None:
        path = os.path.relpath(caller.f_code.co_filename)
        if "-packages" not in path:  # a library's wrapper shares the data set of the user's loader
            self.loader_lines[id(loader.dataset)] = f"{path}:{caller.f_lineno}"

    def around_new_iterator(self, original: Any, loader: Any) -> Any:
        self.close_step()
        offsets = file_offsets() if self.steps == 0 else {}
        started_s = time.perf_counter()
        iterator = original(loader)
        wait_s = time.perf_counter() - started_s
        self.step.sums["wait_s"] += wait_s
        self.saw_iterator(iterator, loader, wait_s, offsets)
        return iterator

    @careful
    def saw_iterator(self, iterator: Any, loader: Any, wait_s: float, offsets: Any) -> None:
        size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", None)
        streams = isinstance(loader.dataset, self.data_package.IterableDataset)
        persists = getattr(loader, "persistent_workers", getattr(loader, "_persistent_workers", 0))
        restarts = loader.num_workers and not persists
        samples = length_of(loader.dataset) if self.steps == 0 or restarts else 0
        iterator.partune_loader = {
            "size": size, "first_step": self.steps, "made_s": time.time(), "batches": 0,
            "samples": 0 if streams else samples, "workers": loader.num_workers,
            "data_set": loader.dataset, "is_reloaded": restarts and samples and not streams,
            "offsets": offsets if loader.num_workers > 1 else {}}
        batches, end_s = self.last_epochs.get(
            id(loader.dataset), (samples / size / self.place()[1] if size else 0, 0))
        if id(loader.dataset) == self.training_data:
            end_s, self.evaluations_s = end_s + self.evaluations_s, 0.0
        if restarts and batches:
            iterator.partune_loader.update(restart_s=end_s + wait_s, epoch_share=1 / batches)
        if self.steps == 0:
            self.note("streams", streams)
            self.note("loader_line", self.loader_lines.get(id(loader.dataset), ""))

    def around_next_batch(self, original: Any, iterator: Any) -> Any:
        self.close_step()
        if self.is_hurrying and self.has_given_enough(iterator, sys._getframe(2)):
            raise StopIteration
        started_s = time.perf_counter()
        try:
            batch = original(iterator)
        except StopIteration:
            self.saw_end_of_epoch(iterator, time.perf_counter() - started_s)
            raise
        self.saw_batch(iterator, batch, time.perf_counter() - started_s)
        return batch

    @careful
    def saw_end_of_epoch(self, iterator: Any, wait_s: float) -> None:
        """The loader has waited for its workers to exit."""
        self.step.sums["wait_s"] += wait_s
        if loader := getattr(iterator, "partune_loader", None):
            self.last_epochs[id(loader["data_set"])] = loader["batches"], wait_s
            self.evaluations_s += loader.get("restart_s", 0) if self.is_evaluating else 0

    @careful
    def saw_batch(self, iterator: Any, batch: Any, wait_s: float) -> None:
        self.step.sums["wait_s"] += wait_s
        self.step.sums["batches"] += 1
        if loader := getattr(iterator, "partune_loader", None):
            self.batch_size = loader["size"]
            loader["batches"] += 1
            if before := loader.pop("offsets", None):  # which forked workers share with us
                if any(before.get(file, at) != at for file, at in file_offsets().items()):
                    self.note("workers_share_file", True)
            if "restart_s" in loader:
                self.count_restart(loader, wait_s)
            if self.steps == 0 and not self.step.sums.get("passes"):
                self.note("loader_batch", loader["size"] or 0)
                self.note("loader_samples", loader["samples"])
                self.note("loader_workers", loader["workers"])
                self.first_loader, self.training_data = loader, id(loader["data_set"])
        if self.root is None:
            self.step.batches = [batch]

    def count_restart(self, loader: dict[str, Any], wait_s: float) -> None:
        """From the end of the last epoch, until each of the new workers has given a batch."""
        sums = self.step.sums
        if loader["batches"] <= loader["workers"]:
            loader["restart_s"] += wait_s
            sums["restarted"] = loader["first_step"] > 0
        sums["epoch_share"] += loader["epoch_share"]
        sums["share_of_restart_s"] += loader["restart_s"] * loader["epoch_share"]

    # The backward pass and the optimizer

    def around_backward(*args: Any, **options: Any) -> Any:
        self, original, loss, *others = args
        if self.is_in_backward:  # recomputing starts passes of its own
            return original(loss, *others, **options)
        self.saw_backward(loss)
        self.is_in_backward = True
        try:
            return original(loss, *others, **options)
        finally:
            self.is_in_backward = False
            self.saw_end_of_backward()

    @careful
    def saw_end_of_backward(self) -> None:
        self.watch_all_modules(False)
        self.end_exchange()
        self.was_rate_set = False
        if self.steps < COMPARED_STEPS and not self.is_capturing():
            self.watch_rates(True)
            self.step.backward_end = self.now()
            self.step.in_optimizer = slice(len(self.step.exchanges), None)

    @careful
    def end_exchange(self) -> None:
        if self.exchange_start:
            self.step.exchanges.append((self.exchange_start, self.now()))
            self.exchange_start = None

    @careful
    def saw_backward(self, loss: Any) -> None:
        # Until the root runs again, a pass is that of a second model, such as a critic.
        if self.root is None or self.step.updates >= MOST_UPDATES_IN_STEP:
            self.close_step()
        if self.steps <= COMPARED_STEPS:
            self.watch_rates(False)
        if self.was_rate_set and self.step.sums.get("passes") and not self.step.updates:
            self.steps_with_rates.add(self.steps)
            # One alone may hold updates that a loss scaler has skipped.
            self.note("sets_rate_per_pass", len(self.steps_with_rates) > 1)
        self.is_evaluating = False
        while self.step.batches:
            self.count(self.step.batches.pop())
        self.step.sums["passes"] += 1
        if self.steps == 2 and self.root is not None and not self.is_capturing():
            started_s = time.perf_counter()
            self.watch_copies()
            self.step.own_s += time.perf_counter() - started_s
        loss = loss[0] if isinstance(loss, (list, tuple)) else loss
        is_loss = isinstance(loss, self.framework.Tensor) and product(loss.shape) == 1
        if self.steps < STEPS_WITH_LOSS and is_loss and not self.is_capturing():
            self.step.sums["loss"] += self.as_floats(loss).sum()
            self.watch_last_gradient(loss)
        if self.steps == 0 and self.step.sums["passes"] == 1 and self.root is not None:
            self.note("recomputes", False)
            self.watch_all_modules(True)

    def watch_copies(self) -> None:
        """An average of the weights that moves between two passes goes by micro batches."""
        with contextlib.suppress(Exception):  # a sharded weight may not be there to read
            if self.step.sums["passes"] == 1:
                self.copied_weights = [(each, self.as_floats(each).clone())
                                       for each in self.weights_of_copies()]
            elif self.step.sums["passes"] == 2 and not self.step.updates:
                self.note("averages_per_pass", any(
                    bool((self.as_floats(each) - before).abs().sum() > 0)
                    for each, before in self.copied_weights))

    def weights_of_copies(self) -> Iterator[Any]:
        """A small trained one of each other model with the class and shapes of the job's own."""
        weights, layers = list(self.root.parameters()), [self.root, *self.layers_of(self.root)]
        shapes = [list(each.shape) for each in weights]
        size, place = min((product(each.shape), place) for place, each in enumerate(weights)
                          if self.is_trained(each))
        # The root may only wrap the model, and so may its first layers.
        classes = tuple({type(each) for each in layers[:4]})
        for other in gc.get_referrers(*classes) if size <= LARGEST_WATCHED_WEIGHT else ():
            if type(other) in classes:
                theirs = list(other.parameters())
                if [list(each.shape) for each in theirs] == shapes and (
                        theirs[place] is not weights[place]):
                    yield theirs[place]

    def around_clipping(self, original: Any, *args: Any, **options: Any) -> Any:
        norm = original(*args, **options)
        self.saw_clipping(norm)
        return norm

    @careful
    def saw_clipping(self, norm: Any) -> None:
        if self.steps < COMPARED_STEPS and not self.is_capturing():
            self.step.sums["unclipped_squares"] += self.as_floats(norm).square().sum()

    @careful
    def saw_optimizer(self) -> None:
        self.note("optimizer", True)
        if self.steps == 0 and self.root is None:
            self.watch_all_modules(True)
        if self.start is None:
            self.start = time.perf_counter(), None

    @careful
    def saw_update(self, gradients: Any, rate: Any, scale: Any = None) -> None:
        """Optimizers that follow one another with no new batch between them make one step."""
        step = self.step
        if self.is_capturing():
            return
        is_first = step.end is None
        step.updates += 1
        while step.batches:
            self.count(step.batches.pop())
        if is_first:
            step.sums["rate"] = rate
        if self.steps < COMPARED_STEPS:
            started_s = time.perf_counter()
            fresh = [(id(key), each) for key, each in gradients if id(key) not in step.updated]
            step.updated.update(key for key, _ in fresh)
            if fresh:
                squares = self.sum_of_squares([each for _, each in fresh])
                step.sums["squares"] += squares if scale is None else squares / scale**2
            step.own_s += time.perf_counter() - started_s
        if is_first and self.steps == 0:
            self.watch_all_modules(False)
            self.note("planned_steps", planned_steps(max(step.sums.get("passes", 1), 1)))
            if "partune_options" in sys.modules:
                sys.modules["partune_options"].report_parsers_of_files()
            study = self.place()[0] == 0 and os.environ.get("PARTUNE_STUDY")
            if study == "origins":
                self.report_origins()
            elif study == "cache" and self.first_loader.get("is_reloaded"):
                in_child(functools.partial(self.report_cache, self.first_loader["data_set"]))
            self.first_loader = {}  # the job may want that memory back
        if is_first and self.steps < 2:
            calls, self.schedule_calls = self.schedule_calls, []
            if self.steps == 1 and calls and None not in calls and self.place()[0] == 0:
                started_s = time.perf_counter()
                in_child(functools.partial(self.report_rates_ahead, calls))
                step.own_s += time.perf_counter() - started_s
        if is_first and self.is_rehearsal and self.steps + 1 == REHEARSED_STEPS:
            self.is_hurrying, self.has_trainer = True, hurry_trainer()
            sys.addaudithook(self.end_before_upload)
        step.end = self.now()
        step.in_optimizer = slice(step.in_optimizer.start, len(step.exchanges))

    def watch_schedulers(self, module: Any) -> None:
        for each in {each for each in vars(module).values() if isinstance(each, type)}:
            if each.__module__ == module.__name__ and "step" in vars(each):
                self.wrap(each, "step", self.around_scheduler)

    def around_scheduler(self, original: Any, scheduler: Any, *args: Any, **options: Any) -> Any:
        self.was_rate_set = True
        if self.is_in_schedule or self.steps > 1:  # one may step others
            return original(scheduler, *args, **options)
        # A call that is told an epoch or a metric cannot be continued.
        self.schedule_calls.append(None if args or options else scheduler)
        self.is_in_schedule = True
        try:
            return original(scheduler, *args, **options)
        finally:
            self.is_in_schedule = False

    def report_rates_ahead(self, calls: list[Any]) -> None:
        """Goes on calling the schedulers as a step did, until their first cycle or the job ends."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        self.is_in_schedule = True
        share_s = SHARE_OF_TIME_TO_LOOK_AHEAD * (time.monotonic() - self.born_s)
        end_s = time.monotonic() + min(share_s, LONGEST_LOOK_AHEAD_S)
        schedulers = {id(each): each for each in calls}.values()
        points, due, last, has_fallen = [], 16, 0.0, False
        with contextlib.suppress(Exception):  # some refuse to go beyond their end
            for ahead in range(1, self.facts.get("planned_steps") or sys.maxsize):
                for scheduler in calls:
                    scheduler.step()
                rate = float(sum(map(self.rate_of, schedulers)))
                if ahead == due:
                    points.append([ahead, finite(rate)])
                    due += due // 8
                if has_fallen and (rate > last or rate == 0) or (
                        ahead > LEAST_STEPS_AHEAD and time.monotonic() > end_s):
                    break
                last, has_fallen = rate, has_fallen or rate < last
        self.send({"rates_ahead": points})

    def report_origins(self) -> None:
        with contextlib.suppress(Exception):  # only settings with usual names are then searched
            origins = importlib.import_module("partune_origins").find(self.data_package)
            self.send({"origins": origins})

    def report_cache(self, data_set: Any) -> None:
        """What a process saves on a sample that it has loaded before, and new workers do not."""
        def load_s(index: int) -> float:
            started_s = time.perf_counter()
            data_set[index]
            return time.perf_counter() - started_s

        getattr(self.framework, "set_num_threads", int)(1)  # as in a loader's workers
        indices = [len(data_set) * fifth // 5 for fifth in range(1, 5)]
        in_child(lambda: list(map(load_s, indices)))  # the system's file cache serves all alike
        first_s, again_s = min(map(load_s, indices)), min(map(load_s, indices))
        if again_s < 0.75 * first_s:  # a smaller saving may be the clock's noise
            self.note("cached_s", first_s - again_s)

    @careful
    def close_step(self) -> None:
        if self.step.end is None and not self.unsent or self.is_capturing():
            return
        step = self.step
        if step.end is not None:
            self.step, self.steps = Step(), self.steps + 1
            record = {name: self.fetch(value) for name, value in step.sums.items()}
            record.update(self.memory(), step=self.steps)
            start = self.start or step.end
            self.unsent.append((start, step, self.now(), record))
            self.start = step.end
            if self.steps <= 2:
                before, self.randomness = self.randomness, self.random_state()
                self.note("is_random", before != self.randomness)
        while self.unsent and self.has_passed(self.unsent[0][2]):
            start, step, _, record = self.unsent.popleft()
            record["seconds"] = self.seconds_between(start, step.end, step.own_s)
            exchanges_s = [self.seconds_between(*span, 0) for span in step.exchanges]
            if exchanges_s:
                record["communication_s"] = sum(exchanges_s)
            if step.backward_end:
                record["optimizer_s"] = self.seconds_between(
                    step.backward_end, step.end, step.own_s) - sum(exchanges_s[step.in_optimizer])
            self.samples_sent += float(record.get("samples", 0))
            self.send({name: finite(float(value)) for name, value in record.items()})

    def finish(self) -> None:
        self.close_step()
        time.sleep(0.05 if self.unsent else 0)
        self.close_step()
        self.saw_end()

    @careful
    def saw_end(self) -> None:
        if self.is_rehearsal and self.start:
            self.note("all_samples", self.samples_sent + float(self.step.sums.get("samples", 0)))

    @careful
    def has_given_enough(self, iterator: Any, caller: Any) -> bool:
        """A rehearsal ends epochs early, but only where the caller is ready for that."""
        loader = iterator.partune_loader
        is_ready = ("FOR_ITER" in dis.opname[caller.f_code.co_code[caller.f_lasti]]
                    or caller.f_globals.get("__name__", "").startswith("accelerate."))
        if self.is_evaluating:
            return is_ready and time.time() > loader["made_s"] + LONGEST_EVALUATION_S
        if self.has_trainer or not is_ready or self.steps == loader["first_step"]:
            return False
        self.note("ends_epochs", self.facts.get("ends_epochs", 0) + 1)
        return True

    def with_longest(self, dataset: Any, indices: Any) -> Any:
        longest = self.find_longest(dataset) if isinstance(indices, list) else None
        return indices if longest is None else [longest, *indices[1:]]

    @careful
    def find_longest(self, dataset: Any) -> int | None:
        if isinstance(dataset, self.data_package.IterableDataset):
            return None
        if id(dataset) not in self.longest:
            sizes: list[int] = []
            started_s, limit_s = time.monotonic(), LONGEST_SCAN_S
            try:
                while len(sizes) < len(dataset) and time.monotonic() < started_s + limit_s:
                    sizes.append(size_of(dataset[len(sizes)]))
                    if sizes[-1] != sizes[0]:
                        limit_s = LONGEST_SCAN_S
                    elif len(sizes) == SAMPLES_TO_SEE_EQUAL and min(sizes) == max(sizes):
                        limit_s = LONGEST_SCAN_OF_EQUALS_S
            except Exception:
                sizes = []  # its keys are not numbers
            self.longest[id(dataset)] = sizes.index(max(sizes)) if sizes else None
            if "longest" not in self.facts:
                self.note("longest", bool(sizes) and (
                    len(sizes) == len(dataset) or min(sizes) == max(sizes)))
        return self.longest[id(dataset)]

    def end_before_upload(self, event: str, details: tuple[Any, ...]) -> None:
        """What a job sends at its end is a model of two steps, and must not replace a real one."""
        if event == "http.client.send" or (event == "socket.connect"
                                           and isinstance(details[1], tuple)):
            self.note("met_network", True)
            os._exit(0)

    # What a framework supplies. A moment is a time on the host, and perhaps an event on the device.

    def attach(self, seed: int) -> None:
        raise NotImplementedError

    def is_trained(self, parameter: Any) -> bool:
        raise NotImplementedError

    def layers_of(self, module: Any) -> list[Any]:
        raise NotImplementedError

    def as_floats(self, tensor: Any) -> Any:
        raise NotImplementedError

    def rate_of(self, scheduler: Any) -> Any:
        raise NotImplementedError

    def random_state(self) -> Any:
        raise NotImplementedError

    def sum_of_squares(self, tensors: list[Any]) -> Any:
        raise NotImplementedError  # without copying them

    def place(self) -> tuple[int, int]:
        names = ("RANK", "WORLD_SIZE") if "RANK" in os.environ else (
            "PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM")
        rank, workers = (os.environ.get(name, "") for name in names)
        return (int(rank), int(workers)) if rank.isdigit() and workers.isdigit() else (0, 1)

    def watch_last_gradient(self, loss: Any) -> None:
        pass

    def watch_rates(self, wanted: bool) -> None:
        pass

    def is_capturing(self) -> bool:
        return False

    def memory(self) -> dict[str, float]:
        return {}

    def fetch(self, value: Any) -> Any:
        return value

    def now(self) -> tuple[float, Any]:
        return time.perf_counter(), None

    def has_passed(self, moment: Any) -> bool:
        return moment[1] is None or moment[1].query()

    def seconds_between(self, start: Any, end: Any, own_s: float) -> float:
        if start[1] is None or end[1] is None:
            return end[0] - start[0] - own_s
        return start[1].elapsed_time(end[1]) / 1000


def product(shape: Any) -> int:
    return functools.reduce(lambda total, size: total * int(size), shape, 1)


def in_child(work: Callable[[], Any]) -> None:
    """So that it leaves no trace in the job, whatever it does."""
    with contextlib.suppress(OSError):
        if child := os.fork():
            os.waitpid(child, 0)
            return
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(LONGEST_CHILD_S)
            work()
        finally:
            os._exit(0)


def file_offsets() -> dict[tuple[str, int], int]:
    """Of the plain files that this process has open for reading."""
    offsets = {}
    with contextlib.suppress(OSError):
        for name in os.listdir("/proc/self/fd"):
            with contextlib.suppress(OSError):
                status = os.fstat(number := int(name))
                if number > 2 and stat.S_ISREG(status.st_mode) and (
                        fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY):
                    offsets[name, status.st_ino] = os.lseek(number, 0, os.SEEK_CUR)
    return offsets


def length_of(data_set: Any) -> int:
    try:
        return len(data_set)
    except Exception:  # a stream may say in any way that it has none
        return 0


def finite(value: float) -> float:
    return value if math.isfinite(value) else 1e30  # JSON has no NaN


def planned_steps(passes: int) -> int:
    if trainer := caller_with("control"):  # Hugging Face's or Paddle's
        return int(getattr(getattr(trainer, "state", None), "max_steps", 0))
    if trainer := caller_with("fit_loop"):  # Lightning's
        batches = trainer.num_training_batches
        if batches != float("inf") and (trainer.max_epochs or 0) > 0:
            steps = -(-batches // trainer.accumulate_grad_batches) * trainer.max_epochs
            return int(min(steps, trainer.max_steps) if trainer.max_steps > 0 else steps)
        return max(trainer.max_steps, 0)
    if loop := caller_with("_max_iters"):  # mmengine's or mmcv's, which count micro batches
        return int(loop._max_iters or 0) // passes
    return 0


def hurry_trainer() -> bool:
    """Has it evaluate, save and end now, if it would at all. Returns whether there is one."""
    trainer = caller_with("control")
    if hasattr(getattr(trainer, "control", None), "should_training_stop"):
        def is_by_steps(*names: str) -> bool:
            return any(getattr(trainer.args, name, None) == "steps" for name in names)
        trainer.control.should_evaluate = is_by_steps("eval_strategy", "evaluation_strategy")
        trainer.control.should_save = is_by_steps("save_strategy")
        trainer.control.should_training_stop = True
    elif trainer := caller_with("fit_loop"):
        trainer.should_stop = True
    return trainer is not None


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
        self.probe.was_rate_set |= key == "lr"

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
        self.watch_schedulers(torch.optim.lr_scheduler)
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

    def as_floats(self, tensor: Any) -> Any:
        return self.local_part(tensor).float()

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


def size_of(sample: Any) -> int:
    if hasattr(sample, "shape"):
        return product(sample.shape)
    if isinstance(sample, Mapping):
        return sum(map(size_of, sample.values()))
    if isinstance(sample, (list, tuple)) and sample and not isinstance(sample[0], (int, float)):
        return sum(map(size_of, sample))
    return len(sample) if hasattr(sample, "__len__") else 1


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
        self.watch_schedulers(paddle.optimizer.lr)
        self.wrap(paddle.Tensor, "backward", self.around_backward)
        self.wrap(paddle.autograd, "backward", self.around_backward)
        self.wrap(paddle.io.DataLoader, "__iter__", self.around_new_iterator)
        iterators = paddle.io.dataloader.dataloader_iter
        for each in (iterators._DataLoaderIterSingleProcess, iterators._DataLoaderIterMultiProcess):
            self.wrap(each, "__next__", self.around_next_batch)
        self.wrap(paddle.io.DataLoader, "__init__", self.around_new_loader)
        if self.is_rehearsal:
            self.wrap(paddle.io.dataloader.fetcher._MapDatasetFetcher, "fetch", self.around_fetch)

    def around_new_rate(self, original: Any, *args: Any, **options: Any) -> Any:
        self.was_rate_set = True
        return original(*args, **options)

    def around_fetch(self, original: Any, fetcher: Any, indices: Any, *args: Any) -> Any:
        return original(fetcher, self.with_longest(fetcher.dataset, indices), *args)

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

    def as_floats(self, tensor: Any) -> Any:
        return tensor.detach().astype("float32")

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

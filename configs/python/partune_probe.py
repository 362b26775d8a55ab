"""Reports each optimizer step of a PyTorch or Paddle job, as lines of JSON in $PARTUNE_PROBE.

partune_torch.py and partune_paddle.py attach it to their frameworks.
It decides nothing; tuner/observe/probe_reader.cc reads the lines. Under $PARTUNE_REHEARSAL it also
brings the later phases of the job forward. $PARTUNE_STUDY asks for "origins" or "cache" as well.
"""

from __future__ import annotations

import atexit
import collections
import contextlib
import dis
import functools
import importlib
import json
import os
import random
import sys
import time
from collections.abc import Mapping
from typing import Any, Callable, Iterator

from partune_checks import PaceCheck, cached_s, file_offsets, finite, in_child, product

COMPARED_STEPS = 8  # only these get a norm, which reads every gradient
STEPS_WITH_LOSS = 40
MOST_UPDATES_IN_STEP = 8
REHEARSED_STEPS = 2  # the optimizer's state exists only from the second
LONGEST_SCAN_S = 10
LONGEST_SCAN_OF_EQUALS_S = 1
LONGEST_EVALUATION_S = 30
SAMPLES_TO_SEE_EQUAL = 200
SEED = 20_250_101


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
        self.widths: list[int] = []  # of its micro batches of tokens, with their padding
        self.own_s = 0.0  # that the probe's checks took on the host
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
        self.loading_s = 0.0  # in this step, by a thread that must not touch its sums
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
        self.pace = PaceCheck(self)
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

    @contextlib.contextmanager
    def untimed(self) -> Iterator[None]:
        started_s = time.perf_counter()
        yield
        self.step.own_s += time.perf_counter() - started_s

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
            self.step.widths.append(int(product(mask.shape) // max(samples, 1)))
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
        self.pace.was_rate_set = False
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
        self.is_evaluating = False
        while self.step.batches:
            self.count(self.step.batches.pop())
        self.step.sums["passes"] += 1
        if self.checks_pace():
            with self.untimed():
                self.pace.saw_pass()
        loss = loss[0] if isinstance(loss, (list, tuple)) else loss
        is_loss = isinstance(loss, self.framework.Tensor) and product(loss.shape) == 1
        if self.steps < STEPS_WITH_LOSS and is_loss and not self.is_capturing():
            self.step.sums["loss"] += self.as_floats(loss).sum()
            self.watch_last_gradient(loss)
        if self.steps == 0 and self.step.sums["passes"] == 1 and self.root is not None:
            self.note("recomputes", False)
            self.watch_all_modules(True)

    def checks_pace(self) -> bool:
        return self.steps < STEPS_WITH_LOSS and not self.is_rehearsal and not self.is_capturing()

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
            with self.untimed():
                self.add_to_norm(gradients, scale)
        if is_first and self.steps == 0:
            self.saw_first_update()
        if is_first and self.checks_pace():
            with self.untimed():
                self.pace.saw_update()
        if is_first and self.is_rehearsal and self.steps + 1 == REHEARSED_STEPS:
            self.is_hurrying, self.has_trainer = True, hurry_trainer()
            sys.addaudithook(self.end_before_upload)
        step.end = self.now()
        step.in_optimizer = slice(step.in_optimizer.start, len(step.exchanges))

    def add_to_norm(self, gradients: Any, scale: Any) -> None:
        fresh = [(id(key), each) for key, each in gradients if id(key) not in self.step.updated]
        self.step.updated.update(key for key, _ in fresh)
        if fresh:
            squares = self.sum_of_squares([each for _, each in fresh])
            self.step.sums["squares"] += squares if scale is None else squares / scale**2

    def saw_first_update(self) -> None:
        self.watch_all_modules(False)
        self.note("planned_steps", planned_steps(max(self.step.sums.get("passes", 1), 1)))
        if "partune_options" in sys.modules:
            sys.modules["partune_options"].report_parsers_of_files()
        study = self.place()[0] == 0 and os.environ.get("PARTUNE_STUDY")
        if study == "origins":
            self.report_origins()
        elif study == "cache" and self.first_loader.get("is_reloaded"):
            in_child(lambda: self.note("cached_s",
                                       cached_s(self.framework, self.first_loader["data_set"])))
        self.first_loader = {}  # the job may want that memory back

    def report_origins(self) -> None:
        with contextlib.suppress(Exception):  # only settings with usual names are then searched
            origins = importlib.import_module("partune_origins").find(self.data_package)
            self.send({"origins": origins})

    @careful
    def close_step(self) -> None:
        if self.step.end is None and not self.unsent or self.is_capturing():
            return
        step = self.step
        if step.end is not None:
            self.step, self.steps = Step(), self.steps + 1
            record = {name: self.fetch(value) for name, value in step.sums.items()}
            record.update(self.memory(), step=self.steps, loading_s=self.loading_s)
            self.loading_s = 0.0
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
            if step.widths and record["step"] <= STEPS_WITH_LOSS:
                self.send({"widths": step.widths})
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

    def as_floats(self, tensor: Any, like: Any = None) -> Any:
        raise NotImplementedError  # on the device of `like`, if given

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


def length_of(data_set: Any) -> int:
    try:
        return len(data_set)
    except Exception:  # a stream may say in any way that it has none
        return 0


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


def size_of(sample: Any) -> int:
    if hasattr(sample, "shape"):
        return product(sample.shape)
    if isinstance(sample, Mapping):
        return sum(map(size_of, sample.values()))
    if isinstance(sample, (list, tuple)) and sample and not isinstance(sample[0], (int, float)):
        return sum(map(size_of, sample))
    return len(sample) if hasattr(sample, "__len__") else 1

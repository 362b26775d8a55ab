"""The probe's checks for changes to the training that its first losses would not show."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import gc
import importlib
import itertools
import math
import os
import signal
import stat
import sys
import time
import weakref
from typing import Any, Callable, Iterator

LEAST_STEPS_AHEAD = 2000
SHARE_OF_TIME_TO_LOOK_AHEAD = 0.02
LONGEST_LOOK_AHEAD_S = 3
LONGEST_CHILD_S = 15
LARGEST_WATCHED_WEIGHT = 20_000_000
LEAST_WATCHED_WEIGHT = 8  # in a smaller one, a gradient may point its way by chance
LIKENESS_OF_COPY = 0.95  # as a cosine
WATCHED_STEP = 2
MOST_SEARCHES = 4  # each goes through all objects
MOST_VALUES = 20_000
MOST_PARTS = 2000
DEEPEST_PART = 4


class PaceCheck:
    """Whether the rate, or an average of the weights, goes by micro batches and not by steps."""

    def __init__(self, probe: Any) -> None:
        self.probe = probe
        self.born_s = time.monotonic()
        self.was_rate_set = False  # since the last backward pass
        self.steps_with_rates: set[int] = set()  # that were set between their passes
        self.schedule_calls: list[Any] = []  # from the first update to the second
        self.is_in_schedule = False
        self.weight: Any = None
        self.copies: list[tuple[Any, Any]] = []  # of it: weak references, and values a pass ago
        self.searches = 0
        self.counters: dict[tuple[Any, ...], int] = {}  # the script's, as they were a step ago

    def saw_pass(self) -> None:
        probe = self.probe
        passes = probe.step.sums["passes"]
        if probe.step.updates:  # it is a second model's
            return
        if self.was_rate_set and passes > 1:
            self.steps_with_rates.add(probe.steps)
            # One alone may hold updates that a loss scaler has skipped.
            probe.note("sets_rate_per_pass", len(self.steps_with_rates) > 1)
        with contextlib.suppress(Exception):  # a sharded weight may not be there to read
            if probe.steps == WATCHED_STEP and passes == 1 and probe.root is not None:
                self.find_copies()
            elif self.copies:
                self.count_moves_of_copies()

    def find_copies(self) -> None:
        self.copies = []  # or their own values would be found
        self.searches += 1
        if self.searches <= MOST_SEARCHES:
            self.remember({id(each): each for each in self.copies_of_a_weight()}.values())

    def remember(self, tensors: Any) -> None:
        self.copies = [(weakref.ref(each), self.probe.as_floats(each).clone()) for each in tensors]
        if self.copies:
            self.probe.step.sums.setdefault("copy_moves", 0)

    def count_moves_of_copies(self) -> None:
        """Without waiting for the device."""
        probe, tensors = self.probe, [each() for each, _ in self.copies]
        if any(each is None for each in tensors):  # a new one has taken its place
            probe.step.sums["copy_moves"] += 1
            self.find_copies()
            return
        for each, (_, before) in zip(tensors, self.copies):
            has_moved = (probe.as_floats(each) != before).any()
            probe.step.sums["copy_moves"] += probe.as_floats(has_moved, like=self.weight)
        self.remember(tensors)

    def copies_of_a_weight(self) -> Iterator[Any]:
        """All tensors that point the way of a small matrix of the model."""
        probe, tensor_class = self.probe, self.probe.framework.Tensor
        weights: list[Any] = list(filter(probe.is_trained, probe.root.parameters()))
        weight = min(weights, key=lambda each: (
            each.ndim < 2 or product(each.shape) < LEAST_WATCHED_WEIGHT, product(each.shape)))
        if product(weight.shape) > LARGEST_WATCHED_WEIGHT:
            return
        self.weight = weight
        own = probe.as_floats(weight)
        trained = set(map(id, [own, *weights]))
        # Paddle's plain tensors are hidden from the collector.
        for each in itertools.chain(gc.get_referrers(tensor_class, type(weight)),
                                    (value for _, value in values_of_script())):
            if (issubclass(type(each), tensor_class) and each.shape == weight.shape
                    and id(each) not in trained and each.is_leaf):
                with contextlib.suppress(Exception):  # it may have no storage
                    other = probe.as_floats(each, like=own)
                    size = (own.square().sum() * other.square().sum()).sqrt()
                    if float((own * other).sum()) > LIKENESS_OF_COPY * float(size):
                        yield each

    def saw_update(self) -> None:
        probe = self.probe
        calls, self.schedule_calls = self.schedule_calls, []
        if probe.place()[0] != 0:
            return
        if probe.steps == 1 and calls and None not in calls:
            in_child(functools.partial(self.report_rates_ahead, calls))
        passes = probe.step.sums.get("passes", 0)
        if passes > 1 and probe.steps in (WATCHED_STEP, WATCHED_STEP + 1):
            with contextlib.suppress(Exception):  # the other checks then decide
                self.watch_counters(passes)

    def watch_counters(self, passes: int) -> None:
        values = list(values_of_script())
        before = self.counters
        self.counters = {path: value for path, value in values if type(value) is int}
        if not before:
            return
        moves: dict[str, set[int]] = {}
        for path in before.keys() & self.counters.keys():
            moves.setdefault(path[-1], set()).add(self.counters[path] - before[path])
        schedulers = {path[-1] for path, value in values if "last_epoch" in parts_of(value)}
        plain: dict[str, list[Any]] = {}
        for path, value in values:
            if type(value) in (int, bool, str):
                plain.setdefault(path[-1], []).append(value)
        module = importlib.import_module("partune_rate_inputs")
        name = module.RateInputs(plain, schedulers, passes).counter_of_passes(moves)
        if name is not None:
            self.probe.note("rate_counter", name)

    def watch_schedulers(self, module: Any) -> None:
        for each in {each for each in vars(module).values() if isinstance(each, type)}:
            if each.__module__ == module.__name__ and "step" in vars(each):
                self.probe.wrap(each, "step", self.around_scheduler)

    def around_scheduler(self, original: Any, scheduler: Any, *args: Any, **options: Any) -> Any:
        self.was_rate_set = True
        if self.is_in_schedule or self.probe.steps > 1:  # one may step others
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
            for ahead in range(1, self.probe.facts.get("planned_steps") or sys.maxsize):
                for scheduler in calls:
                    scheduler.step()
                rate = float(sum(map(self.probe.rate_of, schedulers)))
                if ahead == due:
                    points.append([ahead, finite(rate)])
                    due += due // 8
                if has_fallen and (rate > last or rate == 0) or (
                        ahead > LEAST_STEPS_AHEAD and time.monotonic() > end_s):
                    break
                last, has_fallen = rate, has_fallen or rate < last
        self.probe.send({"rates_ahead": points})


def parts_of(value: Any) -> dict[Any, Any]:
    """Without running any code of its class."""
    if issubclass(type(value), dict):
        return dict(itertools.islice(dict.items(value), MOST_PARTS))
    if type(value) in (list, tuple):
        return dict(enumerate(value[:MOST_PARTS]))
    if issubclass(type(value), (type, type(sys))):
        return {}
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        return {}


def values_of_script() -> Iterator[tuple[tuple[Any, ...], Any]]:
    """The variables of its own running functions, and then their parts, each with its path."""
    frame: Any = sys._getframe()
    found: list[tuple[tuple[Any, ...], Any]] = []
    while frame := frame.f_back:
        file = frame.f_code.co_filename
        if "-packages" not in file and os.path.dirname(file) != os.path.dirname(__file__):
            found += [((frame.f_code.co_name, name), value) for name, value in
                      {**frame.f_globals, **frame.f_locals}.items() if not name.startswith("__")]
    opened = set()
    for path, value in itertools.islice(found, MOST_VALUES):
        yield path, value
        if len(path) <= DEEPEST_PART and id(value) not in opened and len(found) < MOST_VALUES:
            opened.add(id(value))
            found += [((*path, key), part) for key, part in parts_of(value).items()]


def cached_s(framework: Any, data_set: Any) -> float:
    """What a process saves on a sample that it has loaded before, and new workers do not."""
    def load_s(index: int) -> float:
        started_s = time.perf_counter()
        data_set[index]
        return time.perf_counter() - started_s

    getattr(framework, "set_num_threads", int)(1)  # as in a loader's workers
    indices = [len(data_set) * fifth // 5 for fifth in range(1, 5)]
    in_child(lambda: list(map(load_s, indices)))  # the system's file cache serves all alike
    first_s, again_s = min(map(load_s, indices)), min(map(load_s, indices))
    return first_s - again_s if again_s < 0.75 * first_s else 0  # less may be the clock's noise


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


def finite(value: float) -> float:
    return value if math.isfinite(value) else 1e30  # JSON has no NaN


def product(shape: Any) -> int:
    return math.prod(map(int, shape))

"""Times jobs that print a line "step N" after each step."""

import contextlib
import os
import select
import shlex
import signal
import statistics
import subprocess
import time
from pathlib import Path

TURN_S = 0.25
LEAST_TURNS = 16
HEATS = 3  # two processes of one command may differ by a tenth for as long as they run
# The benchmark's Trainer has epochs of this many steps, and 16 loader workers may have 32 batches
# ready before the first step.
EPOCH_STEPS = 20
WARM_UP_OF_RACE = 2 * EPOCH_STEPS


def family_of(pid):
    """Parents come before their children. A launcher may give each a process group of its own."""
    yield pid
    with contextlib.suppress(OSError):
        for thread in list(Path(f"/proc/{pid}/task").iterdir()):
            for child in (thread / "children").read_text().split():
                yield from family_of(int(child))


class Runner:
    """A job with a clock that stands still whenever the job is paused."""

    def __init__(self, command):
        self.job = subprocess.Popen(command, shell=True, stdout=subprocess.PIPE,
                                    stderr=subprocess.DEVNULL, bufsize=0)
        self.ends_s = []
        self.clock_s = 0

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.send(signal.SIGSTOP)
        self.send(signal.SIGKILL)
        self.job.wait()

    def send(self, number):
        family = family_of(self.job.pid)
        for pid in family if number == signal.SIGSTOP else list(family):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def run(self, seconds=600, steps=float("inf")):
        """For that long, or until it has taken that many steps in all."""
        self.send(signal.SIGCONT)
        zero_s, end_s = time.monotonic() - self.clock_s, self.clock_s + seconds
        while self.clock_s < end_s and len(self.ends_s) < steps:
            is_ready = select.select([self.job.stdout], [], [], end_s - self.clock_s)[0]
            self.clock_s = time.monotonic() - zero_s
            if is_ready:
                printed = self.job.stdout.read(1 << 16)
                assert printed, f"it ended too soon: {self.job.args}"
                self.ends_s += [self.clock_s] * (b"\n" + printed).count(b"\nstep ")
        self.send(signal.SIGSTOP)

    def speed(self, warm_up, steps):
        return (steps - warm_up) / (self.ends_s[steps - 1] - self.ends_s[warm_up - 1])


def whole_run(command, warm_up=5, steps=25):
    """The steps per second, and the seconds that the whole run took."""
    with Runner(command) as runner:
        runner.run(steps=steps)
        return runner.speed(warm_up, steps), runner.ends_s[steps - 1]


def heat(commands):
    """They take short turns, so that other load on the host slows them all alike."""
    with contextlib.ExitStack() as stack:
        runners = []
        for command in commands:
            runners.append(stack.enter_context(Runner(command)))
            runners[-1].run(steps=WARM_UP_OF_RACE)
        turns = 0
        # Only whole epochs count, so the slowest must finish one.
        while turns < LEAST_TURNS or any(len(each.ends_s) < WARM_UP_OF_RACE + EPOCH_STEPS
                                         for each in runners):
            for runner in runners:
                runner.run(TURN_S)
            turns += 1
        return [each.speed(WARM_UP_OF_RACE, len(each.ends_s) // EPOCH_STEPS * EPOCH_STEPS)
                for each in runners]


def race(commands):
    """The steps per second of each. Those with the same words run as one."""
    plain = [shlex.join(shlex.split(each)) for each in commands]
    distinct = list(dict.fromkeys(plain))
    speeds = dict(zip(distinct, zip(*(heat(distinct) for _ in range(HEATS)))))
    return [statistics.mean(speeds[each]) for each in plain]

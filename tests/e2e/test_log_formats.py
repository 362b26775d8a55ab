"""Spellings, frameworks and failures that the log corpus has no file for."""

import json
import random

import pytest

from support import ROOT

FAULTS = ROOT / "tests" / "data" / "logs" / "faults"
FAULT_CASES = json.loads((FAULTS / "expected.json").read_text())
TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 9, in main\n    run()\n'
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n"
CHAINED = "\nDuring handling of the above exception, another exception occurred:\n\n"
PEER_GONE = ("RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:598] "
             "Connection closed by peer [127.0.0.1]:4242\n")
WATCHDOG = "[E222 ProcessGroupNCCL.cpp:616] Watchdog caught collective operation timeout: Work\n"
NO_SPACE = "OSError: [Errno 28] No space left on device\n"
CUBLAS = "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`\n"


def steps(first, last, more=""):
    return "".join(f"step {n} | ips: 100 | {more or 'loss 4.1'}\n" for n in range(first, last + 1))


@pytest.fixture
def read(partune):
    def read_text(text, name="ips", exit_code=0, average=None):
        log = partune.write("worker.log", text)
        return partune.json("metrics", log, "--name", name, "--exit_code", exit_code, "--json",
                            *(["--average", average] if average else []))
    return read_text


@pytest.mark.parametrize("line, name, value", [
    ("ips: 1e+03", "ips", 1000),
    ("ips: 1,234.5", "ips", 1234.5),
    ("step 7 ips: 3.5", "ips", 3.5),
    ("step 7 ips 3.5", "ips", 3.5),
    ("avg_ips: 9, ips: 3", "ips", 3),
    ("reader ips: 9, ips: 3", "ips", 3),
    ("ips=3", "ips", 3),
    ("ips = 3,loss = 100", "ips", 3),
    ("{'ips': 3}", "ips", 3),
    ("{'ips': np.float64(3.5)}", "ips", 3.5),
    ('{"train/ips":"3"}', "ips", 3),
    ("ips: -3", "ips", -3),
    ("ips::.5", "ips", 0.5),
    ("ips:\t1.5M.", "ips", 1.5e6),
    ("ips: 3", "ips:", 3),
    ("12.5 ms/step", "ms/step", 12.5),
    ("loss 2 12.5ms/step", "ms/step", 12.5),
    ("step 3, 1,200 tok/s 41 ms", "tok/s", 1200),
    ("loss 4.1 tok/s 900 lr 0.1", "tok/s", 900),
    ("speed: 2.4 step/s 100 tokens/s", "step/s", 2.4),
    ("step_time (ms): 41", "step_time", 41),
    ("step 3 | train loss 2.1 | val loss 2.3 | ips: 5", "ips", 5),
    ("step 3 | ips: 5 | non-finite: 0 | error: 0.1", "ips", 5),
    ("eval_ips: 7, eval_loss: 2", "eval_ips", 7),
    ("吞吐: 12 样本", "吞吐", 12),
    ("chips: 8, ips_total: 9", "ips", None),
    ("step 7 ips: nan", "ips", None),
    ("12:00:07 ips unknown", "ips", None),
    ("3 tokens/s/device", "tokens/s", None),
    ('{"step": 3, "split": "val", "loss": 2.0, "ips": 7}', "ips", None),
    ('{"step": 3, "eval_loss": 2.0, "ips": 7}', "ips", None),
    ("Test: [ 0/50] ips: 7", "ips", None),
    ("Epoch(val) [1][ 3/50]  ips: 7", "ips", None),
    ("step 3 | val: n/a | ips: 5", "ips", 5),
    ("lr : 0.1  step_time in ms   :  41  epoch : 0", "step_time", 41),
    ("step_time   (ms) : 41", "step_time", 41),
    ("lr: 0.1 throughput per GPU (TFLOP/s/GPU): 420", "throughput", 420),
    ("step 3 loss: 2.1 step_time rolling average: 41", "step_time", 41),
    ("step 3 throughput is 900", "throughput", 900),
    ("step 3 throughput: about 900", "throughput", 900),
    ("step 3 ips -> 900", "ips", 900),
    ("loss: 4.1 tok/s 900 lr: 0.1", "tok/s", 900),
    ("step 3 speed: 900 tok/s loss: 4.1", "tok/s", 900),
    ("time per step: 12 ms", "ms", 12),
    ("step 3 loss: 4.1 ips n/a lr: 0.1", "ips", None),
    ("step 3 ips loss: 4.1", "ips", None),
    ("step 3 width: 8  step_time", "step_time", None),
    ("step 3 time left: 900", "time", None),
    ("time to load the model: 9", "time", None),
])
def test_d12_a_metric_reads_as_written_in_any_spelling(read, line, name, value):
    assert read(line + "\n", name)["values"] == ([] if value is None else [value])


def test_maxtext(read):
    log = "Per train step:\n Total TFLOPs: 1417.26\n" + "".join(
        f"completed step: {n}, seconds: 0.58{n}, TFLOP/s/device: 2{n}.5, "
        f"Tokens/s/device: 100{n}.25, total_weights: 8192, loss: 10.1\n" for n in range(3))
    found = read(log, "Tokens/s/device")
    assert (found["steps"], found["values"]) == ([0, 1, 2], [1000.25, 1001.25, 1002.25])
    assert read(log, "seconds")["values"] == [0.58, 0.581, 0.582]


@pytest.mark.parametrize("rate", ["", ",  0.19it/s"])
@pytest.mark.parametrize("with_step", [True, False])
@pytest.mark.parametrize("ending", ["", "stale"])
def test_fields_of_a_bar_count_once_per_step(read, rate, with_step, ending):
    timings = [35.1, 6.36, 5.28, 5.28, 5.3]
    log, fields = "", ""
    for count, timing in enumerate([*timings, None], 1):
        bar = f"\rEpoch 0: :  {count * 2}%|#   | {count}/50 [00:4{count}<04:00{rate}"
        if timing or ending:
            log += bar + fields + "]"
        if timing:
            step = f", global_step={count - 1:.3f}" if with_step else ""
            fields = f", v_num=0, train_loss=11.0{step}, train_step_timing in s={timing:.3f}"
            log += bar + fields + "]"
    assert read(log, "train_step_timing")["values"] == timings


def bar(total, rate, label="", counts=None, end=""):
    return "".join(f"\r{label}{100 * n // total:3}%|# | {n}/{total} [00:0{n}<00:09, "
                   f"{rate if n else '?'}it/s]{end}" for n in counts or range(total + 1))


def test_bars_without_labels(read):
    preparing = bar(8, 50) + "\n"
    evaluating = "\n" + bar(7, 9, end="\x1b[A\n")
    log = preparing + bar(4, 1, counts=[0, 1, 2]) + evaluating + bar(4, 1, counts=[3, 4])
    assert read(log + evaluating, "it/s")["values"] == [1] * 4


def test_steps_that_start_over_each_epoch(read):
    assert len(read(bar(3, 1, "Epoch 0: ") + bar(3, 1, "Epoch 1: "), "it/s")["values"]) == 6
    lines = [f"epoch: {epoch}, batch: {n}, ips: 5\n" for epoch in range(3) for n in range(2)]
    assert len(read("".join(lines))["values"]) == 6
    assert len(read(steps(1, 5) * 2)["values"]) == 10


def test_a_batch_size_is_no_step_number(read):
    assert len(read("batch: 32, time per step: 2, ips: 5\n" * 4)["values"]) == 4


def test_ranks_that_share_a_log(read):
    order = [(0, 1), (0, 2), (1, 1), (1, 2), (1, 3), (0, 3)]
    assert read("".join(f"[rank{rank}]: step {n} ips: {n}\n" for rank, n in order))["steps"] == \
        [1, 2, 3]


@pytest.mark.parametrize("step_line", ["step {} ips: 100\n", "ips: 100\n"])
@pytest.mark.parametrize("closing", ["average ips: 70\n", "Training completed.\nips: 70\n"])
def test_a_closing_average_is_no_sample(read, step_line, closing):
    assert read("".join(map(step_line.format, range(6))) + closing)["values"] == [100] * 6


def test_a_closing_average_scores_when_there_is_nothing_else(read):
    found = read("{'train_samples_per_second': 32.35, 'train_loss': 2.3}\n",
                 "train_samples_per_second")
    assert (found["values"], found["score"]) == ([], 32.35)
    assert found["flags"] == ["closing_average", "few_samples"]


@pytest.mark.parametrize("line, mib", [
    ("gpu_max_memory_reserved: 41026, max_memory_allocated: 30", 41026),
    ("max_memory_reserved: 40", 40960),
    ("max_memory_reserved: 4294967296", 4096),
    ("peak_memory_mib: 312.4", 312.4),
    ("Peak memory (GiB): 2", 2048),
    ("max_memory_allocated_gb=2", 2048),
    ("Peak memory usage: 700.5MiB", 700.5),
    ("peak memory allocated: 300 MiB reserved: 400 MiB", 400),
    ("{'loss': 2, 'memory(GiB)': 1.5}", 1536),
    ("    System/Peak GPU Memory (MB)=1,048.576", pytest.approx(1000)),
    ("\t Train memory/peak_reserved_mem: 1.048576", pytest.approx(1000)),
    ("\t Train memory/current_reserved_mem: 3.2", None),
    ("Memory used: 1.048576 GB", pytest.approx(1000)),
    ("Iter(train) [ 5/80]  time: 0.4  data_time: 0.01  memory: 2600  loss: 2.2", 2600),
    ("requested memory: 2600", None),
    ("estimated peak memory: 60 GiB", None),
    ("Total memory: 80GiB", None),
    ("cpu_peak_memory_mib: 900", None),
    ("RuntimeError: too much, max reserved: 70000", None),
])
def test_memory(read, line, mib):
    assert read(line + "\n")["peak_memory_mib"] == mib


@pytest.mark.parametrize("tail, exit_code, outcome, cause", [
    (TRACEBACK + "OSError: (External) XPU API return wrong value[705], no enough memory\n",
     1, "oom", "gpu_oom"),
    (TRACEBACK + "RuntimeError: CUDA error: out of memory\n", 1, "oom", "gpu_oom"),
    ("NCCL WARN Cuda failure 2 'out of memory'\n" + WATCHDOG, -6, "oom", "gpu_oom"),
    (TRACEBACK + OOM + CHAINED + TRACEBACK + PEER_GONE, 1, "oom", "gpu_oom"),
    (TRACEBACK + OOM, 0, "oom", "gpu_oom"),  # a wrapper swallowed the exit code
    (TRACEBACK + OOM + steps(7, 8), 1, "oom", "gpu_oom"),  # buffered output came last
    ("slurmstepd: error: Detected 1 oom_kill event in StepId=7.0. Some of the step tasks have "
     "been OOM Killed.\n", -9, "oom", "host_oom"),
    (TRACEBACK + "MemoryError\n", 1, "oom", "host_oom"),
    ("Indexing.cu:1289: indexSelectLargeIndex: block: [4,0,0], thread: [64,0,0] Assertion "
     "`srcIndex < srcSelectDimSize` failed.\n" + TRACEBACK + CUBLAS, 1, "error", "device_assert"),
    (TRACEBACK + "RuntimeError: CUDA error: uncorrectable ECC error encountered\n" + WATCHDOG,
     -6, "comm_error", "hardware_fault"),
    ("NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.\n",
     -7, "comm_error", "hardware_fault"),
    (TRACEBACK + PEER_GONE, 1, "comm_error", "connection_lost"),
    (TRACEBACK + PEER_GONE + CHAINED + TRACEBACK + "KeyError: 3\n",
     1, "comm_error", "connection_lost"),
    (TRACEBACK + "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:81] Timed out waiting "
     "1800000ms for recv operation to complete\n", 1, "comm_error", "timeout"),
    (WATCHDOG + TRACEBACK + "RuntimeError: NCCL communicator was aborted on rank 0.\n",
     1, "comm_error", "nccl_timeout"),
    (TRACEBACK + "ValueError: num_attention_heads (12) must be a multiple of "
     "tensor_model_parallel_size (8).\n", 1, "invalid_config", "divisibility"),
    (TRACEBACK + "AssertionError: Invalid parallel dims: dp(2) * tp(2) != WORLD_SIZE(8)\n",
     1, "invalid_config", "parallel_dims"),
    (TRACEBACK + "AssertionError: Check batch related parameters. 64 != 4 * 2 * 4\n",
     1, "invalid_config", "batch_size"),
    (TRACEBACK + "RuntimeError: Rank 3, iteration 7: Unexpected result nan (message='found NaN in "
     "local forward loss calculation')\n", 1, "nan", "nan_loss"),
    (steps(7, 9, "lm loss: 7.1 | loss scale: 1.0 | grad norm: nan"), 0, "nan", "nan_grad"),
    (steps(7, 8, "loss: NaN"), 0, "nan", "nan_loss"),
    (TRACEBACK + "ModuleNotFoundError: No module named 'apex'\n", 1, "error", "import_error"),
    (TRACEBACK + "ImportError: no apex\n" + TRACEBACK + "KeyError: 3\n", 1, "error", "user_error"),
    (TRACEBACK + "    raise RuntimeError('CUDA out of memory')\nlab.Oops: no\n",
     1, "error", "user_error"),
    ("vocabulary is not divisible by 8\n" + TRACEBACK + "KeyError: 3\n", 1, "error", "user_error"),
    ("vocabulary is not divisible by 8\n", -11, "error", "crash"),
    ("memory allocation failed with OOM on device 0\n", -9, "error", "killed"),
    ("", 137, "error", "killed"),
    ("", 3, "error", "exit_code"),
    ("Training completed\n", -11, "ok", None),
    ("slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT 2025-01-01T10:00:00 DUE TO PREEMPTION "
     "***\n", -15, "interrupted", "preempted"),
    (TRACEBACK + "RuntimeError: unable to write to file </torch_41_7_0>: No space left on device "
     "(28)\n", 1, "error", "shm_full"),
    (TRACEBACK + "RuntimeError: unable to allocate shared memory(shm) for file </torch_41_7_0>: "
     "No space left on device (28)\n", 1, "error", "shm_full"),
    ("ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient "
     "shared memory (shm).\n" + TRACEBACK + "RuntimeError: DataLoader worker (pid(s) 41) exited "
     "unexpectedly\n", 1, "error", "shm_full"),
    (TRACEBACK + "RuntimeError: DataLoader worker (pid 41) is killed by signal: Bus error.\n",
     1, "error", "shm_full"),
    (TRACEBACK + "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:94\nLast error:"
     "\nError while creating shared memory segment /dev/shm/nccl-a (size 9), error: No space left "
     "on device (28)\n", 1, "error", "shm_full"),
    (TRACEBACK + '  File "/lib/multiprocessing/synchronize.py", line 57, in __init__\n    lock()\n'
     + NO_SPACE, 1, "error", "shm_full"),
    (TRACEBACK + NO_SPACE, 1, "error", "disk_full"),
    (TRACEBACK + "RuntimeError: unable to open shared memory object </torch_41_7_0> in read-write "
     "mode: Too many open files (24)\n", 1, "error", "user_error"),
    (TRACEBACK + "ValueError: Attempting to reserve 9.1G at the bottom of memory. That was not "
     "possible. There are 2.0G free.\n", 1, "oom", "gpu_oom"),
    ("slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2025-01-01T10:00:00 ***\n"
     + TRACEBACK + PEER_GONE, 1, "error", "terminated"),
    (TRACEBACK + "KeyError: 3\n" + TRACEBACK + "api.SignalException: Process 4 got signal: 15\n",
     1, "error", "user_error"),
    ("WARNING:root:NaN or Inf found in input tensor.\n", 1, "error", "exit_code"),
    (TRACEBACK + OOM + steps(7, 9), 0, "ok", None),
    (TRACEBACK + OOM + steps(7, 9) + TRACEBACK + "KeyError: 3\n", 1, "error", "user_error"),
    ("CUDA out of memory, skipping this batch\n", 0, "ok", None),
    ("the tuner ran out of memory for one kernel; this is not a failure\n", 0, "ok", None),
    (steps(7, 9, "grad_norm: inf") + steps(10, 11, "grad_norm: 2"), 0, "ok", None),
    (steps(7, 7, "grad_norm: 2") + steps(8, 8, "grad_norm: nan") * 8, 0, "ok", None),
    ("Exception ignored in: <function close>\n" + TRACEBACK + PEER_GONE, 0, "ok", None),
], ids=lambda value: str(value)[-40:])
def test_d13_each_wording_of_a_failure_gets_its_outcome(read, tail, exit_code, outcome, cause):
    found = read(steps(1, 6) + tail, exit_code=exit_code)
    assert (found["outcome"], found["cause"]) == (outcome, cause), found["evidence"]
    assert (found["score"] is not None) == (outcome == "ok")


def quick_bar(rates):
    return "".join(f"\r{5 * step}%|#| {step}/20 [00:00<00:00, {rate:.2f}it/s]"
                   for step, rate in enumerate(rates, 1))


def test_a_smoothed_rate_is_recognised_before_the_bars_clock_has_moved(read):
    """From Hugging Face's Trainer, whose own figure for these 20 steps was 56.13 a second."""
    rates = [27.85, 45.32, 51.38, 56.95, 59.15, 63.56, 71.01, 56, 52.75, 54.8, 50.27, 53.16, 55.39,
             53.14, 60.86, 59.49, 63.2, 61.91, 60.51, 63.31]
    assert 56 < read(quick_bar(rates), "it/s")["score"] < 64


@pytest.mark.parametrize("keep", [0.7, 1])
def test_a_short_bar_scores_alike_smoothed_or_not(read, keep):
    time_s, count, rates = 0, 0, []
    for step_s in [0.2, 0.04] + 6 * [0.025, 0.0255, 0.0245]:
        time_s, count = keep * time_s + step_s, keep * count + 1
        rates.append(count / time_s)
    assert read(quick_bar(rates), "it/s")["score"] == pytest.approx(40, rel=0.01)


@pytest.mark.parametrize("log", FAULT_CASES)
def test_each_kind_of_misreading_is_mended(partune, log):
    case = FAULT_CASES[log]
    found = partune.json("metrics", FAULTS / log, "--name", case["metric"],
                         "--exit_code", case["exit_code"], "--json")
    assert (found["outcome"], found["cause"]) == (case["outcome"], case["cause"])
    assert found["values"] == pytest.approx(case["values"], rel=1e-5)
    assert found["score"] == pytest.approx(case["score"], rel=0.02)
    assert found["peak_memory_mib"] == pytest.approx(case["peak_memory_mib"], rel=0.001)


@pytest.mark.parametrize("prefix", [
    "gpu-a: ", "10.0.0.7: ", "worker: ", " 3: ", "[3] ", "[1,3]<stderr>:", "[default3]:[rank3]: ",
    "[prterun-n1-41@1,3]<stderr>: ", "\x1b[36m(Worker pid=41, ip=10.0.0.7)\x1b[0m ",
    "trainer-1  | ", "2026-02-03T10:00:0{}.5Z "])
def test_a_traceback_behind_a_launchers_prefix(read, prefix):
    text = steps(1, 3) + TRACEBACK + "    print('CUDA out of memory')\nImportError: no apex\n"
    found = read("".join(prefix.format(n) + line for n, line in enumerate(text.splitlines(True))),
                 exit_code=1)
    assert (found["cause"], found["values"]) == ("import_error", [100] * 3)


@pytest.mark.parametrize("later", [WATCHDOG, PEER_GONE])
def test_another_ranks_complaint_does_not_hide_an_exception(read, later):
    log = "".join("1: " + line for line in (TRACEBACK + "KeyError: 3\n").splitlines(True))
    assert read(log + "0: " + later, exit_code=1)["cause"] == "user_error"


def left_out(found):
    """The steps after the first that are not in the score."""
    return [step for step, steady in zip(found["steps"][1:], found["steady"][1:]) if not steady]


@pytest.mark.parametrize("notice, skips", [
    ("[deepspeed] OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 8, reducing to 4", True),
    ("[Rank 0] Overflow detected. Skipping step. Attempted loss scale: 8, reducing to 4", True),
    ("Gradient overflow.  Skipping step, loss scaler 0 reducing loss scale to 4.0", True),
    ("NOTE: gradient overflow detected, ignoring gradient, setting loss scale to: 4.0", True),
    ("Found inf or nan, current scale is: 8.0, decrease to: 8.0*0.5", True),
    ("optimizer not run, scale_before: 8.0, scale_after: 4.0", True),
    ("Found inf in the gradients, skipping optimizer step", True),
    ("[Rank 0] step=6, skipped=1, lr=[0.1]", True),
    ("[Rank 0] step=6, skipped=0, lr=[0.1]", False),
    ("No Grad overflow for 500 iterations", False),
    ("loaded 900, skipped 3 samples", False),
    ("Skipping the first 3 batches", False),
])
def test_a_notice_of_overflow_marks_the_next_step(read, notice, skips):
    found = read(steps(1, 5) + notice + "\n" + steps(6, 12))
    assert (len(found["values"]), left_out(found)) == (12, [6] if skips else [])


def test_a_notice_that_names_its_step_may_follow_it(read):
    log = steps(1, 5) + "step 5: gradient overflow, skipped\n" + steps(6, 12)
    assert left_out(read(log)) == [5]


def test_deepspeeds_count_does_not_repeat_its_notices(read):
    log = steps(1, 3) + "OVERFLOW! Rank 0 Skipping step.\n" + steps(4, 7)
    assert left_out(read(log + "step=8, skipped=1, lr=[0.1]\n" + steps(8, 12))) == [4]


@pytest.mark.parametrize("window, skips, counts",
                         [(10, 1, False), (200, 2, True), (200, 40, False)])
def test_a_long_window_bears_a_rare_overflow(read, window, skips, counts):
    log = "".join(f"iteration {n * window}/9999 | ips: 5 | number of skipped iterations: "
                  f"{skips if n == 5 else 0} |\n" for n in range(1, 10))
    assert read(log)["steady"][4] == counts


def test_a_gradient_norm_that_overflowed_marks_the_bars_step(read):
    log = "".join(bar(12, 1, counts=[n]) + f"\n{{'loss': 2, 'grad_norm': {norm}}}\n"
                  for n, norm in enumerate([1, 1, 1, 1, "nan", 1, 1, 1, 1], 1))
    assert left_out(read(log, "it/s")) == [5]


@pytest.mark.parametrize("announcement, score", [
    ("saving checkpoint to out\n", 1), (" validation loss at iteration 5 | lm loss value: 7\n", 1),
    ("step 5: train loss 2.0, val loss 2.1\n", 1), (bar(3, 9, "Evaluating: ") + "\n", 1), ("", 3)])
def test_only_an_announced_pause_is_left_out(read, announcement, score):
    log = "".join(f"{announcement}iter {n}: loss 2, time 11\n" if n % 5 == 1 else
                  f"iter {n}: loss 2, time 1\n" for n in range(1, 32))
    assert read(log, "time")["score"] == pytest.approx(score, rel=0.01)


def test_a_new_bars_first_step_does_not_include_the_evaluation_before_it(read):
    epoch = bar(6, 1, "Epoch 0: ") + bar(3, 9, "Validation: ")
    assert left_out(read(epoch * 3, "it/s")) == []


def averaged(times_s, window=None):
    return [sum(recent) / len(recent) for n in range(1, len(times_s) + 1)
            for recent in [times_s[max(0, n - (window or n)):n]]]


def noisy_steps(count, seed, noise=0.05, warm_up=(9, 2)):
    generator = random.Random(seed)
    return [*warm_up, *(generator.gauss(1, noise) for _ in range(count - len(warm_up)))]


@pytest.mark.parametrize("name", ["train_speed(iter/s)", "train_speed(s/it)", "throughput", "time"])
@pytest.mark.parametrize("seed", range(5))
def test_a_running_average_under_noise_forgets_warm_up_and_evaluation(read, name, seed):
    times_s = noisy_steps(60, seed)
    times_s[40] += 30
    power = -1 if name in ("train_speed(iter/s)", "throughput") else 1
    lines = [f"{{'loss': 2, '{name}': {mean ** power:.6f}}}\n" for mean in averaged(times_s)]
    lines.insert(40, "{'eval_loss': 2, 'eval_runtime': 30}\n")
    average = None if name.startswith("train_speed") else "since_start"
    assert read("".join(lines), name, average=average)["score"] == pytest.approx(1, rel=0.025)


def test_a_running_average_over_a_level_warm_up(read):
    means = averaged(noisy_steps(30, 1, 0.01, (1.4,) * 10))
    log = "".join(f"step {n} ips: {100 / mean:.3f}\n" for n, mean in enumerate(means, 1))
    assert read(log, average="since_start")["score"] == pytest.approx(100, rel=0.01)


@pytest.mark.parametrize("count", [15, 25, 70])
@pytest.mark.parametrize("seed", range(3))
def test_an_average_over_a_window(read, count, seed):
    means = averaged(noisy_steps(count, seed, 0.03), window=20)
    log = "".join(f"step {n} time: {mean:.4f}\n" for n, mean in enumerate(means, 1))
    assert read(log, "time", average=20)["score"] == pytest.approx(1, rel=0.025)


@pytest.mark.parametrize("warm_up", [(9,), (9, 2), (3, 2, 1.5, 1.2, 1.1), (1.3,) * 8])
@pytest.mark.parametrize("noise", [0.002, 0.03])
def test_single_steps_are_not_taken_for_an_average(read, warm_up, noise):
    for seed in range(5):
        times_s = noisy_steps(30, seed, noise, warm_up)
        found = read("".join(f"step {n} time: {s}\n" for n, s in enumerate(times_s, 1)), "time")
        steady = [time_s for time_s, counts in zip(times_s, found["steady"]) if counts]
        assert found["score"] == pytest.approx(sum(steady) / len(steady), rel=1e-6)


def test_an_average_whose_first_steps_are_not_in_the_log(read):
    means = averaged([60] * 900 + [90] * 60)[900:]
    log = "".join(f"step:{n}/960 step_avg:{mean:.2f}ms\n" for n, mean in enumerate(means, 901))
    assert read(log, "step_avg")["score"] == pytest.approx(90, rel=0.02)


def test_figures_under_a_heading_belong_to_its_step(read):
    log = "".join(f"[batch={n}/50]:\n\t Train loss/train/total: 2.1\n\t Train throughput/ips: 7\n"
                  for n in (10, 20, 30))
    assert read(log + "[Eval batch=1/2]:\n\t Eval throughput/ips: 9\n")["steps"] == [10, 20, 30]


def test_an_indented_step_keeps_its_own_number(read):
    log = "[step 1/50]\n" + "".join(f" iteration {n}/50 | ips: 5\n" for n in (1, 2, 3))
    assert read(log)["steps"] == [1, 2, 3]


def test_lines_that_count_micro_batches_all_count(read):
    log = "".join(f"iter {n} step {n // 2} | loss train: 1.6, val: n/a | iter time: 5 ms\n"
                  for n in range(1, 9))
    assert read(log, "iter time")["steps"] == list(range(1, 9))


def test_a_quicker_bar_is_the_trainings_once_it_shows_a_loss(read):
    log = bar(6, 1) + "\n" + bar(9, 4, counts=[0, 1, 2, 3])
    assert read(log, "it/s")["values"] == [1] * 6
    assert read(log + "\n{'loss': 2}\n" + bar(9, 4, counts=[4, 5]), "it/s")["values"] == [4] * 5


def test_an_evaluation_before_the_first_step(read):
    log = bar(6, 1, counts=[0]) + "\n" + bar(9, 4, end="\x1b[A\n")
    log += "{'eval_loss': 2, 'eval_runtime': 2.2}\n" + bar(6, 1, counts=range(1, 7))
    assert read(log, "it/s")["values"] == [1] * 6


def test_ultralytics_bars(read):
    def draw(label, total, rate):
        return "".join(f"\r\x1b[K  {label}: 50% ━━━─── {n}/{total} {rate} {2 * n}.0s<9.0s"
                       for n in range(1, total + 1)) + "\n"
    log = draw("1/2  8.3G  0.49  640", 8, "2.0s/it")
    log += draw("Class  Images  Instances", 3, "1.0it/s")
    assert read(log * 2, "it/s")["values"] == [0.5] * 16

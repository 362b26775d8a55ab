"""Spellings, frameworks and failures that the log corpus has no file for."""

import pytest

TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 9, in main\n    run()\n'
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n"
CHAINED = "\nDuring handling of the above exception, another exception occurred:\n\n"
PEER_GONE = ("RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:598] "
             "Connection closed by peer [127.0.0.1]:4242\n")
WATCHDOG = "[E222 ProcessGroupNCCL.cpp:616] Watchdog caught collective operation timeout: Work\n"
CUBLAS = "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`\n"


def steps(first, last, more=""):
    return "".join(f"step {n} | ips: 100 | {more or 'loss 4.1'}\n" for n in range(first, last + 1))


@pytest.fixture
def read(partune):
    def read_text(text, name="ips", exit_code=0):
        log = partune.write("worker.log", text)
        return partune.json("metrics", log, "--name", name, "--exit_code", exit_code, "--json")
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
    ("Training completed\n", -11, "error", "crash"),
    ("slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT 2025-01-01T10:00:00 DUE TO PREEMPTION "
     "***\n", -15, "interrupted", "preempted"),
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

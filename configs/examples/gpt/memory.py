"""A real limit on a worker's memory, so that a tiny model meets the trade-offs of a large one.

Both the cap and the peak count from what the worker holds when the budget is made. What torch
needs for itself varies from build to build by far more than this model takes.
"""

import ctypes
import resource
from pathlib import Path
from typing import Union

import torch

_MIB = 1 << 20


def _status_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


class HostBudget:
    _M_MMAP_THRESHOLD = -3  # from glibc's malloc.h

    def __init__(self, cap_mib: int) -> None:
        # Freed tensors go straight back to the system, so that the limit is on live tensors and
        # not on how fragmented the heap happens to be.
        libc = ctypes.CDLL(None)
        libc.mallopt(self._M_MMAP_THRESHOLD, 32 * 1024)
        libc.malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # restarts VmHWM, the peak resident size
        self._baseline_bytes = _status_bytes("VmRSS")
        if cap_mib:
            _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
            limit = _status_bytes("VmData") + cap_mib * _MIB
            resource.setrlimit(resource.RLIMIT_DATA, (limit, hard_limit))

    def peak_mib(self) -> float:
        return (_status_bytes("VmHWM") - self._baseline_bytes) / _MIB


class GpuBudget:
    _SEGMENT_MIB = 20  # torch reserves GPU memory in pieces of this size, however little it uses

    def __init__(self, cap_mib: int, device: torch.device) -> None:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        self._baseline_bytes = torch.cuda.memory_allocated()
        if cap_mib:
            limit = torch.cuda.memory_reserved() + (cap_mib + self._SEGMENT_MIB) * _MIB
            total = torch.cuda.get_device_properties(device).total_memory
            torch.cuda.set_per_process_memory_fraction(min(1.0, limit / total))

    def peak_mib(self) -> float:
        return (torch.cuda.max_memory_allocated() - self._baseline_bytes) / _MIB


def start_budget(cap_mib: int, device: torch.device) -> Union[HostBudget, GpuBudget]:
    """From here on, torch's allocator fails beyond cap_mib more. A cap of 0 only measures."""
    return GpuBudget(cap_mib, device) if device.type == "cuda" else HostBudget(cap_mib)

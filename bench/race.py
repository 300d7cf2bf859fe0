"""Times the contenders for one job under the same conditions."""

import ctypes
import gc
import re
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from pytest_benchmark.fixture import BenchmarkFixture

OURS = "eigenwhite"
REST_SECONDS = 0.25  # OpenBLAS threads spin for half this long after a call
BUDGET_SECONDS = 1.0


@dataclass
class Result:
    seconds: float
    error: float
    peak_bytes: float


@dataclass
class Job:
    name: str
    target: float | None
    against: str | None  # the peer that the target names, if it isn't simply the fastest
    results: dict[str, Result] = field(default_factory=dict)


def _status_bytes(key):
    return 1024 * int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def first_call(run):
    """Run once, to warm up, and give the result and the most memory that it added."""
    if sys.platform != "linux":
        return run(), float("nan")
    gc.collect()
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_bytes("VmRSS")
    return run(), _status_bytes("VmHWM") - before


def measure(benchmark: BenchmarkFixture, run, error_of):
    start = time.perf_counter()
    run()  # pays for imports and thread start-up
    slow = time.perf_counter() - start > 5 * BUDGET_SECONDS
    start = time.perf_counter()
    output, peak = first_call(run)
    error = error_of(output)
    del output
    seconds = time.perf_counter() - start
    if not slow:
        start = time.perf_counter()
        run()
        seconds = time.perf_counter() - start
    iterations = max(1, int(0.005 / seconds))
    rounds = min(30, max(2 if slow else 5, int(BUDGET_SECONDS / (seconds * iterations))))
    time.sleep(REST_SECONDS)
    benchmark.pedantic(run, rounds=rounds, iterations=iterations)
    benchmark.extra_info.update(error=error, peak_bytes=peak)
    return Result(benchmark.stats.stats.median, error, peak)

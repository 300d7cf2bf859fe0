"""The `race` fixture, and the table that it fills."""

import math
import platform

import eigenwhite as ew
import pytest
import threadpoolctl
from pytest_benchmark.utils import get_machine_id

from .race import OURS, Job, measure

JOBS: dict[str, Job] = {}
REMARKS: list[str] = []


def pytest_configure(config):
    # Our table takes the place of the plugin's own, which has no errors or ratios.
    config.option.benchmark_quiet = True


@pytest.fixture
def race(benchmark, request):
    """race(job, run, error_of) times this test's `contender` on the job."""

    def enter(name, run, error_of, target=None, against=None):
        benchmark.group = name
        result = measure(benchmark, run, error_of)
        job = JOBS.setdefault(name, Job(name, target, against))
        job.results[request.node.callspec.params["contender"]] = result

    return enter


@pytest.fixture
def remark():
    """remark(line) adds a measurement that isn't a race, above the table."""
    return REMARKS.append


def _duration(seconds):
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * factor:.3g} {unit}"


def _cpu():
    try:
        with open("/proc/cpuinfo") as file:
            return next(line for line in file if "model name" in line).partition(":")[2].strip()
    except (OSError, StopIteration):
        return platform.processor() or platform.machine()


def _rows(job):
    """The job's lines, and the fastest peer's time over ours."""
    ours = job.results.get(OURS)
    peers = {name: result.seconds for name, result in job.results.items() if name != OURS}
    ratio = min(peers.values()) / ours.seconds if ours and peers else None
    lines = []
    for name, result in job.results.items():
        note = f"{result.seconds / ours.seconds:.2f}× ours" if ours else ""
        if name == OURS:
            note = f"**{ratio:.2f}×** the fastest peer" if ratio else ""
            if job.target:
                note += f"; target {job.target:g}×" + (f" {job.against}" if job.against else "")
        lines.append(
            f"| {'' if lines else job.name} | {name} | {_duration(result.seconds)} | {note} "
            f"| {result.error:.0e} | {result.peak_bytes / 1e6:.0f} |"
        )
    return lines, ratio


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    for line in ["", *REMARKS]:
        write(line)
    if not JOBS:
        return
    rows = [_rows(job) for job in JOBS.values()]
    lines = ["| job | contender | time | ratio | error | peak MB |"]
    lines += [line for job_lines, _ in rows for line in job_lines]
    cells = [line.strip("|").split("|") for line in lines]
    widths = [max(len(row[i]) for row in cells) for i in range(len(cells[0]))]
    cells.insert(1, ["-" * width for width in widths])
    write("")
    for row in cells:
        write("|" + "|".join(map(str.ljust, row, widths)) + "|")
    if ratios := [ratio for _, ratio in rows if ratio]:
        write(f"\nGeometric mean: {math.prod(ratios) ** (1 / len(ratios)):.2f}× the fastest peer")
    blas = {
        f"{pool['internal_api']} {pool['version']} ({pool.get('architecture')})"
        for pool in threadpoolctl.threadpool_info()
        if pool["user_api"] == "blas"
    }
    write(f"{_cpu()}, {ew.get_num_threads()} threads, {ew.build_info()['isa']}, {get_machine_id()}")
    write("BLAS: " + ", ".join(sorted(blas)))

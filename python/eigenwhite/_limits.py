"""The memory and the CPUs that this process may use. A request that can't fit is refused."""

import functools
import math
import os
import resource

from ._errors import TooLargeError

# Smaller requests aren't worth the system calls.
_TRIVIAL_BYTES = 1 << 25
_PROC, _CGROUP = "/proc", "/sys/fs/cgroup"  # as text, since pathlib is slow to import


def _words(path: str, after: str = "") -> list[str]:
    """What follows a key in one of Linux's status files, or nothing where there is none."""
    try:
        with open(path) as file:
            text = file.read()
    except OSError:
        return []
    return (text.partition(after)[2] if after else text).split()


def _kilobytes(name: str, key: str) -> int | None:
    words = _words(f"{_PROC}/{name}", key)
    return 1024 * int(words[0]) if words else None


@functools.cache
def _groups(controller: str) -> list[str]:
    """The folders of this process's control group and of all those above it, which bind it too."""
    folders = []
    for line in _words(f"{_PROC}/self/cgroup"):
        _, _, names_and_group = line.partition(":")
        names, _, group = names_and_group.partition(":")
        if controller in names.split(",") or not names:  # version 1, or version 2
            parts = [_CGROUP, names, *filter(None, group.split("/"))]
            folders += [os.path.join(*parts[:end]) for end in range(2, len(parts) + 1)]
    return [folder for folder in folders if os.path.isdir(folder)]


@functools.cache
def _group_bytes() -> float:
    files = (
        f"{g}/{name}" for g in _groups("memory") for name in ("memory.max", "memory.limit_in_bytes")
    )
    return min((int(w) for file in files for w in _words(file) if w.isdigit()), default=math.inf)


def cpu_quota() -> int:
    """How many CPUs' time the control groups allow, rounded up, or 0 for no limit."""
    shares = []
    for group in _groups("cpu"):
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        words = [word for name in names for word in _words(f"{group}/{name}")]
        if words and words[0].isdigit():
            shares.append(math.ceil(int(words[0]) / int(words[1])))
    return min(shares, default=0)


def available_bytes() -> float:
    """The least of what the machine, the container and the process's limits still allow."""
    if chosen := os.environ.get("EIGENWHITE_MEMORY"):
        try:
            return float(chosen)
        except ValueError:
            message = (
                f"EIGENWHITE_MEMORY={chosen!r} must be a number of bytes, such as 8e9, or inf."
            )
            raise ValueError(message) from None
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    room: float = _kilobytes("meminfo", "MemAvailable:") or installed
    for cap, usage in [
        (_group_bytes(), "RssAnon:"),
        (resource.getrlimit(resource.RLIMIT_AS)[0], "VmSize:"),
        (resource.getrlimit(resource.RLIMIT_DATA)[0], "VmData:"),
    ]:
        if cap != resource.RLIM_INFINITY and cap < 2**60:
            room = min(room, cap - (_kilobytes("self/status", usage) or 0))
    return max(0, room)


def fits(size: float) -> bool:
    return size <= _TRIVIAL_BYTES or size <= available_bytes()


def require(size: float, what: str, remedy: str, *details: object) -> None:
    """Raise unless `size` more bytes fit. `details` fill the {} in `what`, only then."""
    if size > _TRIVIAL_BYTES and size > (available := available_bytes()):
        raise TooLargeError(
            f"{what.format(*details)} needs {size / 1e9:,.2f} GB of memory, and "
            f"{available / 1e9:,.2f} GB is available. {remedy} If more is free, set the "
            "environment variable EIGENWHITE_MEMORY to that many bytes."
        )

"""Refuses a request that can't fit in memory, before anything is allocated."""

import os
import resource

from ._errors import TooLargeError

# Smaller requests aren't worth the system calls.
_TRIVIAL_BYTES = 1 << 27


def _proc_bytes(path: str, key: str) -> int | None:
    """The number after `key` in a Linux status file, or None where there is none."""
    try:
        with open(path) as file:
            words = file.read().partition(key)[2].split() if key else file.read().split()
        return int(words[0]) * (1024 if words[1:2] == ["kB"] else 1)
    except (OSError, ValueError, IndexError):
        return None


def available_bytes() -> int:
    """The least of what the machine, the container and the process's limits still allow."""
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    room = [_proc_bytes("/proc/meminfo", "MemAvailable:") or installed]
    caps = [
        (_proc_bytes("/sys/fs/cgroup/memory.max", ""), "RssAnon:"),
        (_proc_bytes("/sys/fs/cgroup/memory/memory.limit_in_bytes", ""), "RssAnon:"),
        (resource.getrlimit(resource.RLIMIT_AS)[0], "VmSize:"),
        (resource.getrlimit(resource.RLIMIT_DATA)[0], "VmData:"),
    ]
    for cap, usage in caps:
        if cap is not None and cap != resource.RLIM_INFINITY:
            room.append(cap - (_proc_bytes("/proc/self/status", usage) or 0))
    return max(0, min(room))


def fits(size: float) -> bool:
    return size <= _TRIVIAL_BYTES or size <= available_bytes()


def require(size: float, what: str, remedy: str, *details: object) -> None:
    """Raise unless `size` more bytes fit. `details` fill the {} in `what`, only then."""
    if size > _TRIVIAL_BYTES and size > (available := available_bytes()):
        raise TooLargeError(
            f"{what.format(*details)} needs {size / 1e9:,.2f} GB of memory, and "
            f"{available / 1e9:,.2f} GB is available. {remedy}"
        )

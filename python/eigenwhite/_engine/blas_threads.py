"""Holds BLAS libraries to one thread around a LAPACK call, until its last user has left.

After a threaded call OpenBLAS spins for 0.1 s on cores that our kernels need, so only work that
gains more than that gets its threads.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any

import threadpoolctl

from .. import _native

_THREADED_FLOPS = 1500**3


@functools.cache
def _controllers() -> tuple[list[Any], Any]:
    """Each BLAS library's, and one for no library."""
    found = threadpoolctl.ThreadpoolController()
    return found.select(user_api="blas").lib_controllers, found.select(user_api=[])


search_again = _controllers.cache_clear


class _Limits:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._original: dict[str, tuple[Any, int]] = {}

    @contextlib.contextmanager
    def limit(self, flops: float) -> Iterator[None]:
        most = _native.get_num_threads() if flops > _THREADED_FLOPS else 1
        with self._lock:
            self._users += 1
            changes = []
            for library in _controllers()[0]:
                if (threads := library.num_threads) > most:
                    self._original.setdefault(library.filepath, (library, threads))
                    changes.append((library, most))
            _set(changes)
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._restore()

    def _restore(self) -> None:
        _set(list(self._original.values()))
        self._original.clear()

    def after_fork(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._restore()


def _set(counts: list[tuple[Any, int]]) -> None:
    if not counts:
        return
    # threadpoolctl ignores all other threads until the one that set a count leaves such a block.
    with _controllers()[1].limit():
        for library, threads in counts:
            library.set_num_threads(threads)


_limits = _Limits()
limit = _limits.limit
os.register_at_fork(after_in_child=_limits.after_fork)

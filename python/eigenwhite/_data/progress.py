"""Progress bars. tqdm loads only when one is shown."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from operator import length_hint
from typing import TypeVar

Item = TypeVar("Item")


@contextlib.contextmanager
def bar(shown: bool, total: int | None, unit: str = "image") -> Iterator[Callable[[int], object]]:
    """Gives a function that advances the bar by so many."""
    if not shown:
        yield lambda count: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=unit) as meter:
        yield meter.update


def each(batches: Iterable[Item], shown: bool) -> Iterator[Item]:
    with bar(shown, length_hint(batches) or None, "batch") as advance:
        for batch in batches:
            yield batch
            advance(1)

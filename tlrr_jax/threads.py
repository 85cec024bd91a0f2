"""Spreads reading and hashing, which release Python's lock, over a few cores."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

_THREADS = 4  # Each holds a video's rows, and more would only wait for the disk.


def map_in_order(work: Callable[[ItemT], ResultT], items: Iterable[ItemT]) -> Iterator[ResultT]:
    """As `map`. The first error in the items' order is raised, and drops the work not begun."""
    with ThreadPoolExecutor(_THREADS) as pool:
        yield from pool.map(work, items)

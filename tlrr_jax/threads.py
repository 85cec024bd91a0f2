"""Spreads reading and hashing, which release Python's lock, over a few cores."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

_THREADS = 4  # Each holds a video's rows, and more would only wait for the disk.


def map_in_order[ItemT, ResultT](
    work: Callable[[ItemT], ResultT], items: Iterable[ItemT]
) -> Iterator[ResultT]:
    """As `map`, but a few items ahead of its reader. The first error in their order is raised."""
    pending: collections.deque[Future[ResultT]] = collections.deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

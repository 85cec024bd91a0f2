"""How the host's work is spread over threads."""

import collections
import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import threadpoolctl

# Each holds a video's rows. More than there are cores would only queue for Python's lock.
_THREADS = min(os.cpu_count() or 1, 4)


def map_in_order[ItemT, ResultT](
    work: Callable[[ItemT], ResultT], items: Iterable[ItemT]
) -> Iterator[ResultT]:
    """As `map`, but a few items ahead of its reader. The first error in their order is raised.

    It suits reading and hashing, which release Python's lock.
    """
    pending: collections.deque[Future[ResultT]] = collections.deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextlib.contextmanager
def one_for_blas() -> Iterator[None]:
    """For many small products. BLAS threads would spin beside JAX's and ours, and slow them."""
    with _pools().limit(limits=1, user_api="blas"):
        yield


@functools.cache
def _pools() -> "threadpoolctl.ThreadpoolController":
    """It finds the libraries that are loaded by now, which takes milliseconds."""
    import threadpoolctl  # `benchmarks.accelerator` runs without it.

    return threadpoolctl.ThreadpoolController()

"""SIGTERM as a request to save and stop, which is how schedulers announce the end of a job."""

import contextlib
import signal
import threading
from collections.abc import Iterator

EXIT_STATUS = 128 + signal.SIGTERM


@contextlib.contextmanager
def deferred() -> Iterator[threading.Event]:
    """Within the block, SIGTERM only sets the yielded event. The process exits after the block."""
    received = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield received  # Python delivers signals to the main thread alone.
        return
    previous = signal.signal(signal.SIGTERM, lambda *_: received.set())
    try:
        yield received
    finally:
        signal.signal(signal.SIGTERM, previous)
    if received.is_set():
        raise SystemExit(EXIT_STATUS)

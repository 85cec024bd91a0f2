"""What a command changes about its process. The library changes none of it."""

import atexit
import contextlib
import gc
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any, TextIO

from tlrr_jax import compilation_cache


def set_up() -> None:
    # Imports and tables make millions of lasting objects, which the default would scan often.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)  # Collecting them on the way out takes half a second.
    sys.unraisablehook = _repeat_interrupt
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may lack a sentence's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    _log_to_stderr()
    compilation_cache.switch_on()
    # The hub's plain downloads time out when they stall. Those through Xet can wait for ever.
    os.environ.setdefault("HF_HUB_DISABLE_XET", "1")


@contextlib.contextmanager
def outliving_its_reader() -> Iterator[None]:
    """After `| head` has closed the pipe, the command prints nothing more but finishes its work."""
    streams = sys.stdout, sys.stderr
    sys.stdout, sys.stderr = tolerant = [stream and _Pipe(stream) for stream in streams]
    try:
        yield
    finally:
        for stream in filter(None, tolerant):
            with contextlib.suppress(OSError):
                stream.flush()
        sys.stdout, sys.stderr = streams


class _Pipe:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._discarding_once_closed():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._discarding_once_closed():
            self._stream.flush()

    @contextlib.contextmanager
    def _discarding_once_closed(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())


def _repeat_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that lands in JAX's garbage-collection callback."""
    if unraisable.exc_type is KeyboardInterrupt:
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(unraisable)


def _log_to_stderr() -> None:
    """Shows our own notices, and leaves the libraries' chatter off."""
    logger = logging.getLogger("tlrr_jax")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs each error it also raises.

"""What a command changes about its process. The library changes none of it."""

import gc
import io
import logging
import signal
import sys
import threading


def set_up() -> None:
    # Imports and tables make millions of lasting objects, which the default would scan often.
    gc.set_threshold(200_000)
    sys.unraisablehook = _repeat_interrupt
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may lack a sentence's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    _log_to_stderr()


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

"""Runs the app on a port of this machine's loopback address."""

import contextlib
import errno
import socket
import threading
from collections.abc import Iterator

import uvicorn
from starlette.types import ASGIApp

from tlrr_jax.errors import InputError

_LOOPBACK, _USUAL_PORT = "127.0.0.1", 8517


def listen(port: int | None) -> socket.socket:
    """Unset: the usual port, where an open tab finds a restarted app, or else a free one."""
    if not 0 <= (port or 0) < 2**16:
        raise InputError(f"--port must be from 0 to 65535, not {port}.")
    try:
        return socket.create_server((_LOOPBACK, _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return listen(0)
        raise InputError(f"Cannot listen on port {port}: {error.strerror}.") from error


def address(listening: socket.socket) -> str:
    return f"http://{_LOOPBACK}:{listening.getsockname()[1]}/"


@contextlib.contextmanager
def serving(application: ASGIApp, listening: socket.socket) -> Iterator[None]:
    """Answers in a thread. That leaves Ctrl-C to the main one, which may be encoding a video."""
    config = uvicorn.Config(
        application,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=1,  # A paused video keeps its connection open.
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listening]], daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()

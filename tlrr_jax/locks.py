"""Locks between processes that work on network disks too, and never outlast a dead holder long."""

import contextlib
import errno
import logging
import os
from collections.abc import Iterator

import filelock

from tlrr_jax.errors import BusyError

_log = logging.getLogger(__name__)
_LEASE_SECONDS = 30.0
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def lease(path: os.PathLike[str]) -> filelock.BaseFileLock:
    """A lock on `path` that needs nothing of the file system: a marker, which its holder renews.

    Others take it at once if the holder has died on their host, and else once it has expired.
    """
    return filelock.SoftFileLease(f"{os.fspath(path)}.lease", lease_duration=_LEASE_SECONDS)


@contextlib.contextmanager
def held(path: os.PathLike[str], refusal: str | None = None) -> Iterator[None]:
    """Holds the system's lock on the file `path`, or a lease on a disk that has no such lock.

    While another process holds it, this waits, or raises `BusyError(refusal)` if that is given.
    """
    lock: filelock.BaseFileLock = filelock.FileLock(path, fallback_to_soft=False)
    try:
        is_ours = _acquired(lock, 0)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        lock = lease(path)
        is_ours = _acquired(lock, 1.5 * _LEASE_SECONDS)  # Long enough to see a lease expire.
    if not is_ours:
        if refusal:
            raise BusyError(refusal)
        _log.info("Waiting for another process, which holds %s.", lock.lock_file)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _acquired(lock: filelock.BaseFileLock, seconds: float) -> bool:
    try:
        lock.acquire(timeout=seconds)
    except filelock.Timeout:
        return False
    return True

"""Says so plainly when a disk is full, which libraries report in many ways."""

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tlrr_jax import files

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextlib.contextmanager
def needing_room(place: Path) -> Iterator[None]:
    """Within the block, a full disk is reported as that, with where it is and what to do."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        # HDF5 gives the system's error number in its message alone.
        number = getattr(error, "errno", None)
        if number not in _NO_ROOM and not any(f"errno = {n}," in str(error) for n in _NO_ROOM):
            raise
        is_cache = place.is_relative_to(files.cache_folder(""))
        elsewhere = "set TLRR_CACHE to a folder on another disk" if is_cache else "write elsewhere"
        raise OSError(
            f"There is no room to write {place}: the disk is full, or a quota is reached. Free "
            f"some space or {elsewhere}, and run this again. Nothing was left half-written."
        ) from error


def check_room(folder: Path, size: int) -> None:
    """Raises the system's error unless a file of `size` bytes fits, within any quota too."""
    folder.mkdir(parents=True, exist_ok=True)
    if hasattr(os, "posix_fallocate"):
        with tempfile.TemporaryFile(dir=folder) as trial:
            try:
                os.posix_fallocate(trial.fileno(), 0, size)
            except OSError as error:
                if error.errno in _NO_ROOM:  # Any other: this file system cannot tell.
                    raise
    elif shutil.disk_usage(folder).free < size:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

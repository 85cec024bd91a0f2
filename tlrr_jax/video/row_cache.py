"""Keeps each video's rows under a digest of its content, so that it is encoded once."""

import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tlrr_jax import digests, files
from tlrr_jax.records import Rows
from tlrr_jax.video.disk_space import needing_room

FORMAT = 2  # Raise it when the same video and weights start to give other rows.


class Extracted(NamedTuple):
    rows: Rows  # Float16 unit vectors, one from the middle of each equal part of the video.
    duration: float
    flaws: tuple[str, ...] = ()  # What to warn of at each use, as words after the file's name.


def entry_for(*key: object) -> Path:
    return files.cache_folder("videos") / f"{digests.of_value([FORMAT, *key])}.npz"


def load(entry: Path) -> Extracted | None:
    """None if the entry is missing or damaged. A zip file's checksums tell the latter."""
    try:
        with zipfile.ZipFile(entry) as archive:
            if archive.testzip() is not None:
                return None
        with np.load(entry) as arrays:
            flaws = tuple(arrays["flaws"].tolist())
            return Extracted(arrays["rows"], arrays["duration"].item(), flaws)
    except Exception:  # Damage raises errors of many kinds, and encoding again mends them all.
        return None


def store(entry: Path, video: Extracted) -> None:
    with needing_room(entry.parent), files.atomic_path(entry) as scratch:
        np.savez(
            scratch, rows=video.rows, duration=video.duration, flaws=np.array(video.flaws, str)
        )

"""The TFDS folder: builds a dataset once, whole or not at all, and reads rows back."""

import json
import shutil
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from tlrr_jax.data_prep.records import Query, Rows, VideoRows
from tlrr_jax.errors import InputError

_VERSION = "1.0.0"  # The builders'. Raise it when the same files would give other rows.


class StoredVideos:
    """`VideoRows` that reads from TFDS when asked, from any thread."""

    def __init__(self, folder: Path, videos: Sequence[str]) -> None:
        self._folder = folder
        self._positions = {video: k for k, video in enumerate(videos)}
        self._lock = threading.Lock()
        self._source: Any = None
        metadata = json.loads((folder / "metadata.json").read_text(encoding="utf-8"))
        self.name = "/".join(folder.parts[-3:-1])
        self.width: int = metadata["width"]
        self.row_counts: list[int] = metadata["row_counts"]
        self.digests: list[str] = metadata["digests"]

    def __call__(self, video: str) -> Rows:
        with self._lock:
            if self._source is None:
                import tensorflow_datasets as tfds

                self._source = tfds.builder_from_directory(self._folder).as_data_source("videos")
            example = self._source[self._positions[video]]
        return np.multiply(example["rows"], example["scale"], dtype=np.float32)


def videos(
    root: Path, config: str, durations: Mapping[str, float], rows: VideoRows, source_bytes: int
) -> StoredVideos:
    def build(data_dir: Path) -> None:
        from tlrr_jax.data_prep.builders import TlrrVideos

        TlrrVideos(
            data_dir, config, durations=durations, rows=rows, source_bytes=source_bytes
        ).build()

    return StoredVideos(_built(root, "tlrr_videos", config, build), list(durations))


def queries(
    root: Path, config: str, splits: Mapping[str, Sequence[Query]], stored: StoredVideos
) -> None:
    def build(data_dir: Path) -> None:
        from tlrr_jax.data_prep.builders import TlrrQueries

        TlrrQueries(data_dir, config, splits=splits, videos=stored.name).build()

    _built(root, "tlrr_queries", config, build)


def _built(root: Path, name: str, config: str, build: Callable[[Path], None]) -> Path:
    folder = root / name / config / _VERSION
    if folder.exists():
        return folder
    # A fixed name, so that the next build clears what a killed one left.
    scratch = root / f".incomplete-{config}"
    try:
        with filelock.FileLock(root / ".locks" / config):
            if not folder.exists():
                shutil.rmtree(scratch, ignore_errors=True)
                try:
                    build(scratch)
                    folder.parent.mkdir(parents=True, exist_ok=True)
                    (scratch / name / config / _VERSION).rename(folder)
                finally:
                    shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise InputError(f"Cannot write the dataset to {root} (`data.cache`): {error}") from None
    return folder

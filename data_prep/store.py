"""The TFDS folder: builds a dataset once, whole or not at all, and reads rows back."""

import json
import shutil
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import numpy as np

from tlrr_jax import files
from tlrr_jax.errors import InputError
from tlrr_jax.records import Query, Rows, VideoRows

if TYPE_CHECKING:
    from etils import epath

VERSION = "1.0.0"  # Raise it when the same files would give other rows.
_WRITTEN_LAST = "dataset_info.json"  # A bucket cannot rename a folder, so this marks it whole.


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


class Store:
    def __init__(self, place: str | None) -> None:
        """A bucket is a mirror of the local cache, where datasets are built and read."""
        self._bucket = place if place and files.is_remote(place) else None
        is_local = place and not self._bucket
        self._root = Path(str(place)).expanduser() if is_local else files.cache_folder("tfds")

    def videos(
        self, config: str, durations: Mapping[str, float], rows: VideoRows, source_bytes: int
    ) -> StoredVideos:
        def build(data_dir: Path) -> None:
            from tlrr_jax.data_prep.builders import TlrrVideos

            TlrrVideos(
                data_dir, config, durations=durations, rows=rows, source_bytes=source_bytes
            ).build()

        return StoredVideos(self._built("tlrr_videos", config, build), list(durations))

    def queries(
        self, config: str, splits: Mapping[str, Sequence[Query]], stored: StoredVideos
    ) -> None:
        def build(data_dir: Path) -> None:
            from tlrr_jax.data_prep.builders import TlrrQueries

            TlrrQueries(data_dir, config, splits=splits, videos=stored.name).build()

        self._built("tlrr_queries", config, build)

    def _built(self, name: str, config: str, build: Callable[[Path], None]) -> Path:
        relative = f"{name}/{config}/{VERSION}"
        folder = self._root / relative
        if self._bucket is None:
            self._make(relative, build)
            return folder
        from etils import epath

        mirror = epath.Path(self._bucket) / relative
        if (mirror / _WRITTEN_LAST).exists():
            self._make(relative, lambda data_dir: _copy(mirror, epath.Path(data_dir) / relative))
        else:
            self._make(relative, build)
            _copy(epath.Path(folder), mirror)
        return folder

    def _make(self, relative: str, build: Callable[[Path], None]) -> None:
        folder = self._root / relative
        if folder.exists():
            return
        # A fixed name, so that the next build clears what a killed one left.
        scratch = self._root / f".incomplete-{folder.parent.name}"
        try:
            with filelock.FileLock(self._root / ".locks" / folder.parent.name):
                if folder.exists():
                    return
                shutil.rmtree(scratch, ignore_errors=True)
                try:
                    build(scratch)
                    folder.parent.mkdir(parents=True, exist_ok=True)
                    (scratch / relative).rename(folder)
                finally:
                    shutil.rmtree(scratch, ignore_errors=True)
        except OSError as error:
            raise InputError(f"Cannot write a dataset to {self._root}: {error}") from None


def _copy(source: "epath.Path", target: "epath.Path") -> None:
    target.mkdir(parents=True, exist_ok=True)
    for path in sorted(source.iterdir(), key=lambda path: path.name == _WRITTEN_LAST):
        path.copy(target / path.name, overwrite=True)

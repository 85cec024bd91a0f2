"""The TFDS folder: builds each dataset once, and reads videos' features back from it."""

import json
import shutil
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tlrr_jax import digests, files, locks
from tlrr_jax.errors import InputError
from tlrr_jax.records import Query, Rows, VideoRows

if TYPE_CHECKING:
    from etils import epath

VERSION = "1.0.0"  # Raise it when a change makes the same input files give another dataset.
# A bucket cannot rename a folder atomically, so a copy is complete once it has this file.
_WRITTEN_LAST = "dataset_info.json"
_CHECKSUM = "checksum.txt"  # Of the other files in a dataset's folder.


class StoredVideos:
    """A `VideoRows` that reads each video from TFDS on demand. It is thread-safe."""

    def __init__(self, folder: Path, videos: Sequence[str]) -> None:
        self._folder = folder
        self._positions = {video: position for position, video in enumerate(videos)}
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
    """The TFDS datasets at `place`, which is a folder, a bucket, or None for the cache folder.

    Datasets are always built and read on a local disk. A bucket holds copies for other machines.
    """

    def __init__(self, place: str | None) -> None:
        self._bucket = place if place and files.is_remote(place) else None
        is_local = place and not self._bucket
        self._root = Path(str(place)).expanduser() if is_local else files.cache_folder("tfds")

    def videos(
        self, config: str, durations: Mapping[str, float], rows: VideoRows, source_bytes: int
    ) -> StoredVideos:
        def build() -> None:
            from tlrr_jax.data_prep.builders import TlrrVideos

            TlrrVideos(
                self._root, config, durations=durations, rows=rows, source_bytes=source_bytes
            ).build()

        return StoredVideos(self._dataset_folder("tlrr_videos", config, build), list(durations))

    def queries(
        self, config: str, splits: Mapping[str, Sequence[Query]], stored: StoredVideos
    ) -> None:
        def build() -> None:
            from tlrr_jax.data_prep.builders import TlrrQueries

            TlrrQueries(self._root, config, splits=splits, videos=stored.name).build()

        self._dataset_folder("tlrr_queries", config, build)

    def _dataset_folder(self, name: str, config: str, build: Callable[[], None]) -> Path:
        """The dataset's local folder. A missing or damaged one is fetched, or else built."""
        folder = self._root / name / config / VERSION

        def build_and_sign() -> None:
            build()
            files.write_text(folder / _CHECKSUM, _checksum(folder))

        if self._bucket is None:
            self._create_once(folder, build_and_sign)
            return folder
        from etils import epath

        mirror = epath.Path(self._bucket) / name / config / VERSION

        def fetch() -> None:
            with files.atomic_path(folder) as scratch:
                _copy(mirror, epath.Path(scratch))

        if (mirror / _WRITTEN_LAST).exists():
            self._create_once(folder, fetch)
            if _is_intact(folder):
                return folder
        self._create_once(folder, build_and_sign)
        _copy(epath.Path(folder), mirror)
        return folder

    def _create_once(self, folder: Path, create: Callable[[], None]) -> None:
        """Calls `create` unless `folder` is there and intact.

        TFDS takes no lock, and never removes what a killed build left behind.
        """
        if _is_intact(folder):
            return
        try:
            with locks.held(self._root / ".locks" / folder.parent.name):
                if _is_intact(folder):
                    return
                for leftover in folder, *folder.parent.glob("*incomplete*"):
                    shutil.rmtree(leftover, ignore_errors=True)
                create()
        except OSError as error:
            raise InputError(f"Cannot write a dataset to {self._root}: {error}") from None


def _is_intact(folder: Path) -> bool:
    try:
        return (folder / _CHECKSUM).read_bytes() == _checksum(folder).encode()
    except FileNotFoundError:
        return False


def _checksum(folder: Path) -> str:
    return digests.of_files(sorted(set(folder.glob("[!.]*")) - {folder / _CHECKSUM}))


def _copy(source: "epath.Path", target: "epath.Path") -> None:
    target.mkdir(parents=True, exist_ok=True)
    for path in sorted(source.iterdir(), key=lambda path: path.name == _WRITTEN_LAST):
        path.copy(target / path.name, overwrite=True)

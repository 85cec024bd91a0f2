"""Features in one HDF5 file: other projects' layouts, and the one `tlrr extract` writes."""

import hashlib
import json
import shutil
import urllib.parse
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import filelock
import h5py
import numpy as np

from tlrr_jax import files
from tlrr_jax.errors import InputError
from tlrr_jax.readers import arrays
from tlrr_jax.records import Rows

FORMAT_VERSION = 1


class Hdf5Stream:
    """`/id`, or `/id/NAME` where the group holds one array of rows."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with arrays.reading(path):
            self._file = h5py.File(path, "r", locking=False)
            self.attributes = {key: _plain(value) for key, value in self._file.attrs.items()}
            keys = [key for key in self._file if isinstance(key, str)]
        version = self.attributes.get("format_version")
        if version is not None and version not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{path} has format version {version}, and this tlrr-jax reads up to "
                f"{FORMAT_VERSION}. Upgrade it."
            )
        self._keys = {urllib.parse.unquote(key) if version else key: key for key in keys}
        self.ids = list(self._keys)

    def rows(self, id_: str) -> Rows:
        where = f"{self.path}, video {id_!r}"
        with arrays.reading(where):
            dataset = self._dataset(id_)
            if dataset.external or dataset.is_virtual or dataset.file != self._file:
                raise InputError(f"{where}: its rows are kept in another file. Copy them in.")
            arrays.check_size(dataset.shape, dataset.dtype, where)
            return arrays.as_rows(dataset[()], where)

    def attribute(self, id_: str, name: str) -> Any:
        with arrays.reading(self.path):
            return _plain(self._file[self._keys[id_]].attrs.get(name))

    def files(self, ids: Iterable[str]) -> list[Path]:
        return [self.path]

    def close(self) -> None:
        self._file.close()

    def _dataset(self, id_: str) -> h5py.Dataset:
        node = self._file[self._keys[id_]]
        if isinstance(node, h5py.Dataset):
            return node
        found = [item for item in node.values() if getattr(item, "ndim", 0) >= 2]
        if len(found) != 1:
            raise InputError(
                f"{self.path}: the group {id_!r} must hold one array of rows, but holds "
                f"{list(node)[:5]}."
            )
        return found[0]


class FeatureWriter:
    """Adds videos to a feature file. Use it in a `with` block.

    HDF5 does not survive being killed mid-write. So each video first goes to a file of its own
    in `PATH.parts`, where the next writer finds it, and on leaving the block they all go into a
    copy of the feature file, which then replaces it.
    """

    def __init__(self, path: Path, *, feature_space: str, encoder_revision: str, fps: float):
        self.path = path
        self._parts = path.with_name(f"{path.name}.parts")
        self._attributes = {
            "format_version": FORMAT_VERSION,
            "feature_space": feature_space,
            "encoder_revision": encoder_revision,
            "fps": float(fps),
        }
        name = hashlib.sha256(bytes(path.resolve())).hexdigest()
        self._lock = filelock.FileLock(files.cache_folder("locks") / name)
        self._stamps: dict[str, str] = {}

    def __enter__(self) -> Self:
        self._lock.acquire()
        try:
            for path in [*filter(Path.exists, [self.path]), *self._finished_parts()]:
                self._take_stock(path)
        except BaseException:
            self._lock.release()
            raise
        return self

    def has(self, video: str, stamp: str = "") -> bool:
        """Whether the video was added with this `stamp`, such as a digest of its file."""
        return self._stamps.get(video) == stamp

    def add(self, video: str, rows: Rows, duration: float, stamp: str = "") -> None:
        """Replaces what the file held for `video`."""
        where = f"The features of {video!r}"
        rows = arrays.as_rows(np.asarray(rows), where)
        if np.abs(rows).max() > np.finfo(np.float16).max:
            raise InputError(f"{where} exceed the range of float16.")
        name = hashlib.sha256(json.dumps(video).encode()).hexdigest()
        with files.atomic_path(self._parts / f"{name}.h5") as path, h5py.File(path, "w") as part:
            part.attrs.update(self._attributes)
            dataset = part.create_dataset(_key(video), data=rows.astype(np.float16))
            dataset.attrs.update(duration=float(duration), stamp=stamp)
        self._stamps[video] = stamp

    def __exit__(self, *_: object) -> None:
        try:
            if parts := self._finished_parts():
                self._merge(parts)
            shutil.rmtree(self._parts, ignore_errors=True)
        finally:
            self._lock.release()

    def _finished_parts(self) -> list[Path]:
        return sorted(self._parts.glob("*.h5"))

    def _take_stock(self, path: Path) -> None:
        stream = Hdf5Stream(path)
        try:
            for key, wanted in self._attributes.items():
                if (found := stream.attributes.get(key)) != wanted:
                    raise InputError(
                        f"{path} has {key} {found!r}, not {wanted!r}, so these features cannot "
                        "be added to it. Write to another file."
                    )
            self._stamps |= {id_: stream.attribute(id_, "stamp") or "" for id_ in stream.ids}
        finally:
            stream.close()

    def _merge(self, parts: list[Path]) -> None:
        merged = self._parts / "merged"
        with h5py.File(merged, "w") as target:
            target.attrs.update(self._attributes)
            for path in [*parts, *filter(Path.exists, [self.path])]:
                with h5py.File(path, "r", locking=False) as source:
                    for key in source:
                        if key not in target:
                            source.copy(key, target)
        merged.replace(self.path)


def _key(video: str) -> str:
    """HDF5 takes `/` for a group and `.` for the current one."""
    return "%2E" if video == "." else video.replace("%", "%25").replace("/", "%2F")


def _plain(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    return value.decode(errors="replace") if isinstance(value, bytes) else value

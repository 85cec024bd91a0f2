"""Features in one HDF5 file: other projects' layouts, and the one `tlrr extract` writes."""

import contextlib
import shutil
import urllib.parse
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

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
            self._file = _open(path)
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
            if dataset.external or dataset.is_virtual or dataset.id.fileno != self._file.id.fileno:
                raise InputError(f"{where}: its rows are kept in another file. Copy them in.")
            arrays.check_size(dataset.shape, dataset.dtype, where)
            return arrays.as_rows(dataset[()], where)

    def parts(self, id_: str) -> list[Rows]:
        return [self.rows(id_)]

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


class StoredVideo(NamedTuple):
    """What a feature file records of the video file behind some rows. Empty if it is not known."""

    stamp: str = ""  # A digest of the file's content.
    origin: str = ""  # A digest of the file's path.


class FeatureWriter:
    """Adds videos to a feature file, and keeps all else that is in it."""

    def __init__(self, path: Path, *, feature_space: str, encoder_revision: str, fps: float):
        self.path = path
        self._attributes = {
            "format_version": FORMAT_VERSION,
            "feature_space": feature_space,
            "encoder_revision": encoder_revision,
            "fps": float(fps),
        }

    def videos(self) -> dict[str, StoredVideo]:
        """What the file holds so far. Stops if it is of another encoder or rate."""
        if not self.path.exists():
            return {}
        with contextlib.closing(Hdf5Stream(self.path)) as stream:
            for key, wanted in self._attributes.items():
                if (recorded := stream.attributes.get(key)) != wanted:
                    raise InputError(
                        f"{self.path} has {key} {recorded!r}, not {wanted!r}, so these features "
                        "cannot be added to it. Write to another file."
                    )
            return {
                id_: StoredVideo(
                    *(stream.attribute(id_, name) or "" for name in StoredVideo._fields)
                )
                for id_ in stream.ids
            }

    def add(self, videos: Iterable[tuple[str, Rows, float, StoredVideo]]) -> None:
        """Writes each `(id, rows, duration, file)`, in place of any rows under that id.

        HDF5 does not survive being killed mid-write, so a copy is written and then moved in.
        """
        with files.atomic_path(self.path.resolve()) as scratch:
            if self.path.exists():
                shutil.copy(self.path, scratch)
            with h5py.File(scratch, "a") as file:
                file.attrs.update(self._attributes)
                for id_, rows, duration, stored in videos:
                    attributes = dict(file.pop(_key(id_)).attrs) if _key(id_) in file else {}
                    file[_key(id_)] = rows.astype(np.float16)
                    file[_key(id_)].attrs.update(attributes, duration=duration, **stored._asdict())


def _open(path: Path) -> h5py.File:
    """Without a lock, which some network disks lack."""
    try:
        return h5py.File(path, "r", locking=False)
    except OSError as error:
        if "locking" not in str(error):
            raise
    # The calling program has the file open, and HDF5 then shares that handle, lock included.
    file = h5py.File(path, "r")
    file.flush()  # So that the file's digest covers what the caller has written.
    return file


def _key(video: str) -> str:
    """HDF5 takes `/` for a group and `.` for the current one."""
    return "%2E" if video == "." else video.replace("%", "%25").replace("/", "%2F")


def _plain(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    return value.decode(errors="replace") if isinstance(value, bytes) else value

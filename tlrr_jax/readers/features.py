"""Feature files of any layout we accept, recognised by content."""

import difflib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Self

import h5py

from tlrr_jax import digests
from tlrr_jax.errors import InputError, unknown
from tlrr_jax.readers import cells, names
from tlrr_jax.readers.feature_file import Hdf5Stream
from tlrr_jax.readers.feature_folder import FolderStream, join
from tlrr_jax.records import NO_SPACE, TEXT_SPACES, FeatureDescription, Rows

LAYOUTS = (
    "Accepted: an HDF5 file with `/ID` or `/ID/NAME` for each video; a folder of `ID.npy`, "
    "`ID.npz`, `ID.pt`, `ID_rgb.npy` or `ID.avi_START_END.npy`; a folder of `ID/FRAME.npy`."
)
_LAYOUT_RULES = 2  # Raise it when the same files come to give other rows: caches then miss.
_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")


def stream_paths(place: str | Path) -> list[Path]:
    """One file or folder, or several with commas between. All must exist."""
    whole = Path(place).expanduser()
    parts = [whole] if whole.exists() else [Path(p).expanduser() for p in str(place).split(",")]
    for path in parts:
        if not path.exists():
            raise InputError(f"There are no features at {path}. {LAYOUTS}")
    return parts


class Features:
    """Open features. A video may be named by its id, file name or path.

    with Features("features.h5") as features:
        rows, duration = features.rows("kitchen"), features.duration("kitchen")
    """

    def __init__(self, place: str | Path) -> None:
        self.place = str(place)
        self._streams = [_open(path) for path in stream_paths(place)]
        self._finders = [names.Finder(stream.ids) for stream in self._streams]
        recorded = self._streams[0].attributes if len(self._streams) == 1 else {}
        self.recorded_space: str | None = recorded.get("feature_space")
        self._revision: str | None = recorded.get("encoder_revision")
        self.fps: float | None = recorded.get("fps")
        self.generated = any(stream.attributes.get("generated") for stream in self._streams)
        self.ids: list[str] = self._streams[0].ids

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for stream in self._streams:
            stream.close()

    def find(self, video: str) -> tuple[str, ...] | None:
        """The video's id in each stream, or None if one of them lacks it."""
        ids = tuple(id_ for find in self._finders if (id_ := find(video)) is not None)
        return ids if len(ids) == len(self._streams) else None

    def rows(self, video: str) -> Rows:
        """Finite float32 rows."""
        return self.rows_and_fewest(video)[0]

    def rows_and_fewest(self, video: str) -> tuple[Rows, int]:
        """The rows, and how many the shortest of the streams joined in them had."""
        pairs = zip(self._streams, self.ids_of(video), strict=True)
        parts = [stream.parts(id_) for stream, id_ in pairs]
        return join(list(map(join, parts))), min(len(rows) for each in parts for rows in each)

    def duration(self, video: str) -> float | None:
        """In seconds, if the file records it."""
        for stream, id_ in zip(self._streams, self.ids_of(video), strict=True):
            if (recorded := stream.attribute(id_, "duration")) is not None:
                return cells.duration(recorded, f"{stream.path}, video {id_!r}")
        return None

    def space(self, stated: str | None = None) -> str:
        """The feature space: as `stated` by the user, as recorded, or else "none"."""
        if stated and self.recorded_space and stated != self.recorded_space:
            raise InputError(
                f"{self.place} holds features of the space {self.recorded_space!r}, not {stated!r}."
            )
        if stated and stated not in (NO_SPACE, *TEXT_SPACES):
            # A typo would otherwise name a new backbone, and silently lose the text side.
            spelled = stated.lower().replace("_", "-")
            for near in difflib.get_close_matches(spelled, (NO_SPACE, *TEXT_SPACES), 1, 0.87):
                raise InputError(f"Unknown feature space {stated!r}. Did you mean {near!r}?")
        return stated or self.recorded_space or NO_SPACE

    def describe(self, width: int, space: str, rows_per_second: float) -> FeatureDescription:
        """The space and rate that the file records, or else the ones given."""
        rate = float(self.fps or rows_per_second)
        return FeatureDescription(width, self.recorded_space or space, rate, self._revision)

    def files(self, videos: Iterable[str]) -> list[Path]:
        """Every file that these videos' rows come from."""
        ids = [self.ids_of(video) for video in videos]
        return [
            path
            for k, stream in enumerate(self._streams)
            for path in stream.files(by_stream[k] for by_stream in ids)
        ]

    def digest(self, videos: Collection[str]) -> str:
        """Changes whenever these videos' rows or durations could have."""
        ids = [self.ids_of(video) for video in sorted(videos)]
        paths = self.files(sorted(videos))
        is_many = len(paths) > len(self._streams)
        layout = [_LAYOUT_RULES, *(path.name for path in paths)] if is_many else []
        return digests.of_value([ids, layout, digests.of_files(paths)])

    def ids_of(self, video: str) -> tuple[str, ...]:
        """As `find`, for a video that must be there."""
        if (ids := self.find(video)) is None:
            if len(self.ids) > 20:
                raise InputError(f"{self.place} has no features for the video {video!r}.")
            raise unknown(f"video in {self.place}:", video, self.ids)
        return ids


def _open(path: Path) -> Hdf5Stream | FolderStream:
    is_hdf5 = path.is_file() and (path.suffix.lower() in _HDF5_SUFFIXES or h5py.is_hdf5(path))
    stream = Hdf5Stream(path) if is_hdf5 else FolderStream(path)
    if not stream.ids:
        raise InputError(f"{path} holds no features. {LAYOUTS}")
    return stream

"""Features in a folder: a file per video, per stream, per frame or per window."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tlrr_jax.errors import InputError
from tlrr_jax.readers import arrays, feature_frames, names
from tlrr_jax.records import Rows

_WINDOW = re.compile(r"(.+\.(?:avi|mp4))_([0-9]+)_([0-9]+)")  # TALL
_STREAM = re.compile(r"(.+)_(rgb|flow|clip|resnet|r21d|s3d|timm|vggish)")  # video_features
_SIDE_FILE = re.compile(r"(?:(.+)_)?(fps|timestamps_ms)")  # Also video_features.
_A_ROW_A_FRAME = ("clip", "resnet", "timm")  # The others give a row for each stack of frames.


class FolderStream:
    def __init__(self, path: Path) -> None:
        """`path` may also be one video's file."""
        self.path = path
        self.attributes: dict[str, Any] = {}
        # For each video, its streams (such as RGB and flow); for each stream, its files by time.
        self._videos: dict[str, list[list[Path]]] = {}
        self._folders: dict[str, Path] = {}
        self._windows: dict[str, list[tuple[int, Path]]] = {}  # Each with its first frame.
        self._side_files: dict[str, dict[str, Path]] = defaultdict(dict)
        if path.is_dir():
            self._list(path)
        else:
            self._videos[path.stem] = [[path]]
        self.ids = [*self._videos, *(name for name in self._folders if name not in self._videos)]

    def parts(self, id_: str) -> list[Rows]:
        """The video's rows in each of its streams."""
        if windows := self._windows.get(id_):
            starts, labels = [start for start, _ in windows], [path.name for _, path in windows]
            feature_frames.check_no_gap(starts, labels, self.path)
        return [self._stack(id_, paths) for paths in self._streams(id_)]

    def attribute(self, id_: str, name: str) -> Any:
        return self._duration(id_) if name == "duration" else None

    def files(self, ids: Iterable[str]) -> list[Path]:
        return [
            path
            for id_ in ids
            for paths in (*self._streams(id_), self._side_files[id_].values())
            for path in paths
        ]

    def close(self) -> None:
        """No file stays open."""

    def _list(self, folder: Path) -> None:
        windows = defaultdict(list)
        streams = defaultdict(list)
        side_files = []
        for entry in _visible(folder):
            path = folder / entry.name
            if entry.is_dir():
                self._folders[entry.name] = path
            elif path.suffix.lower() not in names.ARRAY_SUFFIXES:
                continue
            elif window := _WINDOW.fullmatch(path.stem):
                start, end = int(window[2]), int(window[3])
                windows[window[1]].append((end - start, start, path))
            elif path.stem in self._videos:
                other = self._videos[path.stem][0][0]
                raise InputError(f"{other} and {path} are features of one video. Remove one.")
            else:
                self._videos[path.stem] = [[path]]
                if stream := _STREAM.fullmatch(path.stem):
                    streams[stream[1]].append([path])
                elif side := _SIDE_FILE.fullmatch(path.stem):
                    side_files.append((side[1], side[2], path))
        for video, found in windows.items():
            shortest = min(found)[0]  # Longer windows cover the same frames again.
            self._windows[video] = [
                (at, path) for size, at, path in sorted(found) if size == shortest
            ]
            self._videos[video] = [[path for _, path in self._windows[video]]]
        for video, paths in streams.items():
            self._videos.setdefault(video, paths[::-1])  # rgb before flow
        for video, kind, path in side_files:
            if video in self._videos:  # Else it is a video of such a name, as `run_30_fps`.
                del self._videos[path.stem]
                for id_ in (video, *(paths[0].stem for paths in streams.get(video, ()))):
                    self._side_files[id_][kind] = path

    def _streams(self, id_: str) -> list[list[Path]]:
        if id_ in self._videos:
            return self._videos[id_]
        folder = self._folders[id_]
        frames = []
        for entry in _visible(folder):
            path = folder / entry.name
            if path.suffix.lower() not in (*names.ARRAY_SUFFIXES, ".txt"):
                continue
            if side := _SIDE_FILE.fullmatch(path.stem):
                self._side_files[id_][side[2]] = path
            else:
                frames.append(path)
        if not frames:
            raise InputError(f"{folder} holds no features of frames.")
        self._videos[id_] = feature_frames.streams(folder, frames)
        return self._videos[id_]

    def _stack(self, id_: str, paths: list[Path]) -> Rows:
        parts: list[Rows] = []
        count = 0
        for path in paths:
            parts.append(arrays.as_rows(arrays.load(path), f"{path} (video {id_!r})"))
            width, count = parts[-1].shape[1], count + len(parts[-1])
            if width != parts[0].shape[1]:
                raise InputError(f"{path} has width {width}, but {paths[0]} {parts[0].shape[1]}.")
            arrays.check_size((count, width), parts[0].dtype, path.parent)
        if len(parts) == 2 and min(map(len, parts)) > 10 and feature_frames.first_number(paths) > 1:
            raise InputError(
                f"{paths[0]} and {paths[1].name} could be parts of one stream, or two streams. "
                "Number parts from 0 or 1, and give streams names that differ in their letters."
            )
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _duration(self, id_: str) -> float | None:
        """The rows' number over the rate that the video's side files give."""
        stream = self._streams(id_)[0][0].stem.rpartition("_")[2]
        if not (side_files := self._side_files[id_]):
            return None
        count = len(join(self.parts(id_)))
        values = {kind: arrays.load(path).ravel() for kind, path in side_files.items()}
        times = values.get("timestamps_ms", np.empty(0)) / 1000
        if len(times) > 1 and abs(len(times) - count) <= 2 and (np.diff(times) > 0).all():
            labels = [f"{time:g} s" for time in times]
            feature_frames.check_no_gap(times.tolist(), labels, side_files["timestamps_ms"])
            return round(count * float(np.diff(times).mean()), 3)
        rates = values.get("fps", np.empty(0))
        has_rate = stream in _A_ROW_A_FRAME and rates.size == 1 and rates[0] > 0
        return round(count / float(rates[0]), 3) if has_rate else None


def join(streams: list[Rows]) -> Rows:
    """Streams side by side, each at unit length per row, as Moment-DETR joins them.

    Streams of one rate differ by a row or two at the end, and are cut to the shortest. Streams
    of different rates are stretched to the longest.
    """
    if len(streams) == 1:
        return streams[0]
    shortest, longest = min(map(len, streams)), max(map(len, streams))
    if longest - shortest <= 2 and longest < 1.5 * shortest:
        streams = [rows[:shortest] for rows in streams]
    else:
        middles = (np.arange(longest) + 0.5) / longest
        streams = [rows[(middles * len(rows)).astype(int)] for rows in streams]
    lengths = [np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64)) for rows in streams]
    units = [
        (rows / np.maximum(length, 1e-12)[:, None]).astype(np.float32)
        for rows, length in zip(streams, lengths, strict=True)
    ]
    return np.concatenate(units, axis=1)


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    with arrays.reading(folder):
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
    return sorted(entries, key=lambda entry: entry.name)

"""Features in a folder: a file per video, per stream, per frame or per window."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tlrr_jax.errors import InputError
from tlrr_jax.readers import arrays, names
from tlrr_jax.records import Rows

_WINDOW = re.compile(r"(.+\.(?:avi|mp4))_([0-9]+)_([0-9]+)")  # TALL
_STREAM = re.compile(r"(.+)_(rgb|flow|clip|resnet|r21d|s3d|timm|vggish)")  # video_features


class FolderStream:
    def __init__(self, path: Path) -> None:
        """`path` may also be one video's file."""
        self.path = path
        self.attributes: dict[str, Any] = {}
        # For each video, its streams (such as RGB and flow); for each stream, its files by time.
        self._videos: dict[str, list[list[Path]]] = {}
        self._folders: dict[str, Path] = {}
        if path.is_dir():
            self._list(path)
        else:
            self._videos[path.stem] = [[path]]
        self.ids = [*self._videos, *(name for name in self._folders if name not in self._videos)]

    def rows(self, id_: str) -> Rows:
        return join([self._stack(id_, paths) for paths in self._streams(id_)])

    def attribute(self, id_: str, name: str) -> Any:
        return None

    def files(self, ids: Iterable[str]) -> list[Path]:
        return [path for id_ in ids for paths in self._streams(id_) for path in paths]

    def close(self) -> None:
        """No file stays open."""

    def _list(self, folder: Path) -> None:
        windows = defaultdict(list)
        streams = defaultdict(list)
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
        for video, found in windows.items():
            shortest = min(found)[0]  # Longer windows cover the same frames again.
            self._videos[video] = [[path for size, _, path in sorted(found) if size == shortest]]
        for video, paths in streams.items():
            self._videos.setdefault(video, paths[::-1])  # rgb before flow

    def _streams(self, id_: str) -> list[list[Path]]:
        if id_ in self._videos:
            return self._videos[id_]
        folder = self._folders[id_]
        frames = [
            folder / entry.name
            for entry in _visible(folder)
            if entry.name.lower().endswith((*names.ARRAY_SUFFIXES, ".txt"))
        ]
        if not frames:
            raise InputError(f"{folder} holds no features of frames.")
        self._videos[id_] = [sorted(frames, key=lambda path: names.natural_order(path.stem))]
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
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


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

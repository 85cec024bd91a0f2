"""Finds video files. Imports nothing heavy."""

import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tlrr_jax.data_prep import names
from tlrr_jax.errors import InputError

_FEATURE_SUFFIXES = (".npy", ".npz", ".pt", ".pth", ".pkl")
_FOLDERS_TRIED = 100  # Per-frame features are millions of files in thousands of folders.


def is_video_folder(path: str | Path) -> bool:
    """A folder with videos at any depth, and no feature files beside or above the first."""
    for files in itertools.islice(_listings(Path(path).expanduser()), _FOLDERS_TRIED):
        if any(file.suffix.lower() in _FEATURE_SUFFIXES for file in files):
            return False
        if any(map(_is_video, files)):
            return True
    return False


def find_videos(places: Iterable[Path]) -> dict[str, Path]:
    """Files by id: the path below the folder given, or the file's name, without its extension."""
    videos: dict[str, Path] = {}
    for place in places:
        if place.is_dir():
            listed = itertools.chain.from_iterable(_listings(place))
            found = {str(file.relative_to(place)): file for file in filter(_is_video, listed)}
        elif place.exists():
            found = {place.name: place}
        else:
            raise InputError(f"There is no video or folder at {place}.")
        if not found:
            suffixes = " ".join(sorted(names.VIDEO_SUFFIXES))
            raise InputError(f"{place} holds no videos. Looked for: {suffixes}")
        for name, file in found.items():
            id_ = names.video_name(name.encode(errors="backslashreplace").decode())
            if videos.setdefault(id_, file).resolve() != file.resolve():
                raise InputError(f"{videos[id_]} and {file} would both be {id_!r}. Rename one.")
    return videos


def _is_video(file: Path) -> bool:
    return file.suffix.lower() in names.VIDEO_SUFFIXES


def _listings(folder: Path) -> Iterator[list[Path]]:
    """The visible files of the folder, then of each one below it."""

    def visible(entries: list[str]) -> list[str]:
        return sorted((name for name in entries if name[0] != "."), key=names.natural_order)

    for parent, folders, files in os.walk(folder):
        folders[:] = visible(folders)
        yield [Path(parent, name) for name in visible(files)]

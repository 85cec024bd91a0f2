"""Finds video files. Imports nothing heavy."""

import itertools
import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tlrr_jax.errors import InputError
from tlrr_jax.readers import names

_log = logging.getLogger(__name__)
_FOLDERS_TRIED = 100  # Per-frame features are millions of files in thousands of folders.


def is_video_folder(path: str | Path) -> bool:
    """A folder with videos at any depth, and no feature files beside or above the first."""
    folder = Path(path).expanduser()
    for files in itertools.islice(_listings(folder) if folder.is_dir() else (), _FOLDERS_TRIED):
        if any(file.suffix.lower() in names.ARRAY_SUFFIXES for file in files):
            return False
        if any(map(is_video, files)):
            return True
    return False


def find_videos(places: Iterable[Path]) -> dict[str, Path]:
    """Files by id: the path below the folder given, or the file's name, without its extension."""
    videos: dict[str, Path] = {}
    for place in places:
        if place.is_dir():
            listed = itertools.chain.from_iterable(_listings(place))
            found = {str(file.relative_to(place)): file for file in filter(is_video, listed)}
        elif place.exists():
            found = {place.name: place}
        else:
            raise InputError(f"There is no video or folder at {place}.")
        if not found:
            suffixes = " ".join(sorted(names.VIDEO_SUFFIXES))
            raise InputError(f"{place} holds no videos. Looked for: {suffixes}")
        converted = {file.with_suffix("") for file in found.values() if not _is_raw(file)}
        for name, file in found.items():
            if _is_raw(file) and file.with_suffix("") in converted:
                continue
            id_ = names.video_name(name.encode(errors="backslashreplace").decode())
            if videos.setdefault(id_, file).resolve() != file.resolve():
                raise InputError(f"{videos[id_]} and {file} would both be {id_!r}. Rename one.")
    return videos


def is_video(file: Path) -> bool:
    return file.suffix.lower() in names.VIDEO_SUFFIXES


def _is_raw(file: Path) -> bool:
    return file.suffix.lower() in names.RAW_SUFFIXES


def _listings(folder: Path) -> Iterator[list[Path]]:
    """The visible files of the folder, then of each one below it."""

    def visible(entries: list[str]) -> list[str]:
        return sorted((name for name in entries if name[0] != "."), key=names.natural_order)

    def report(error: OSError) -> None:
        _log.warning("Skipping the folder %s: %s.", error.filename, error.strerror)

    searched = [folder.resolve()]

    def is_new(below: Path) -> bool:
        """False for a link into or above a folder that is searched anyway."""
        if not below.is_symlink():
            return True
        real = below.resolve()
        if any(real.is_relative_to(other) or other.is_relative_to(real) for other in searched):
            return False
        searched.append(real)
        return True

    for parent, folders, files in os.walk(folder, onerror=report, followlinks=True):
        folders[:] = [name for name in visible(folders) if is_new(Path(parent, name))]
        yield [Path(parent, name) for name in visible(files)]

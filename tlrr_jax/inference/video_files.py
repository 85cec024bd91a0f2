"""Finds video files. Imports nothing heavy."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tlrr_jax.data_prep import names
from tlrr_jax.errors import InputError


def is_video_folder(path: str | Path) -> bool:
    """A folder with videos at any depth, and no feature files beside or above the first."""
    for file in _files(Path(path).expanduser()):
        if file.suffix.lower() in (".npy", ".npz", ".pt", ".pth", ".pkl"):
            return False
        if _is_video(file):
            return True
    return False


def find_videos(places: Iterable[Path]) -> dict[str, Path]:
    """Files by id: the path below the folder given, or the file's name, without its extension."""
    videos: dict[str, Path] = {}
    for place in places:
        if place.is_dir():
            found = {str(f.relative_to(place)): f for f in _files(place) if _is_video(f)}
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


def _files(folder: Path) -> Iterator[Path]:
    """Visible files, a folder's videos after its other files."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted((f for f in folders if f[0] != "."), key=names.natural_order)
        visible = sorted((f for f in files if f[0] != "."), key=names.natural_order)
        yield from sorted((Path(parent, name) for name in visible), key=_is_video)

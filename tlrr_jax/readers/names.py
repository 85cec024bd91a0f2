"""How videos are named, and which names mean the same video."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable

from tlrr_jax.errors import InputError

_EXTENSIONS = (
    "3g2 3gp asf avi dav divx dv f4v flv gif h264 h265 hevc ivf m2t m2ts m2v m4v mjpeg mjpg mkv "
    "mod mov mp4 mpeg mpg mts mxf ogm ogv qt rm rmvb tod ts vob vro webm wmv wtv y4m"
)
VIDEO_SUFFIXES = frozenset(f".{extension}" for extension in _EXTENSIONS.split())
SUBTITLE_SUFFIXES = (".ass", ".srt", ".ssa", ".vtt")
ARRAY_SUFFIXES = (".npy", ".npz", ".pt", ".pth", ".pkl")
_MOST_FOLDERS = 64


def video_name(written: str) -> str:
    """An id, file name or path, with forward slashes and without a video file's extension."""
    name = _tidy(written)
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and f"{dot}{suffix}".lower() in VIDEO_SUFFIXES else name


def video_names(written: Iterable[str], known: Collection[str] = ()) -> dict[str, str]:
    """The `video_name` of each, but with its extension where only that tells two videos apart.

    Such twins, as `A.MOV` and `A.mp4`, are among the `known` ids or among the written names.
    """
    stems = {name: video_name(name) for name in set(written)}
    both = twins(known) | {name for name in twins(stems) if stems[name] not in known}
    shared = {base_name(video_name(name)) for name in both}
    return {
        name: _tidy(name) if base_name(stem) in shared and stem not in known else stem
        for name, stem in stems.items()
    }


def twins(videos: Iterable[str]) -> set[str]:
    """The names that differ from another of them only in their extension."""
    groups = defaultdict(set)
    for video in videos:
        if _extension(video):
            groups[video_name(video)].add(video)
    return {v for group in groups.values() if len(set(map(_extension, group))) > 1 for v in group}


def base_name(name: str) -> str:
    """Without folders, and without ActivityNet's `v_`, which some feature files leave off."""
    return name.rpartition("/")[2].removeprefix("v_")


def may_be_same(first: str, second: str) -> bool:
    """Whether one name is the other with more folders in front."""
    return all(a == b for a, b in zip(_outwards(first), _outwards(second), strict=False))


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts 2 before 10."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"([0-9]+)", name))]


def suggestion(video: str, ids: Iterable[str]) -> str:
    """For a message about a missing video: the nearest id, if one is near."""

    def loose(name: str) -> str:  # A spreadsheet makes 7 of 007.
        return base_name(video_name(name)).casefold().lstrip("0")

    known = {loose(id_): id_ for id_ in ids}
    nearest = difflib.get_close_matches(loose(video), known, n=1, cutoff=0.75)
    return f" Did you mean {known[nearest[0]]!r}?" if nearest else ""


def another_file(video: str) -> str:
    """For a message about a mark whose fingerprint is not that of the file of its name."""
    return (
        f"{video!r} is not the file that was marked. If it is the same footage, empty the mark's "
        "fingerprint."
    )


class Finder:
    """Finds which of some ids a video's name means: the same name, or one that `may_be_same`."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._by_path: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self._by_ending: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for id_ in ids:
            name = video_name(id_)
            parts = _outwards(name)
            self._by_name[name].append(id_)
            self._by_path[parts].append(id_)
            for length in range(1, len(parts)):
                self._by_ending[parts[:length]].append(id_)

    def __call__(self, video: str) -> str | None:
        name = video_name(video)
        matches = self._by_name.get(name) or self._nearest(_outwards(name))
        if video in matches:
            return video
        if len(matches) > 1 and (extension := _extension(video)):
            matches = [id_ for id_ in matches if _extension(id_) == extension] or matches
        if len(matches) > 1:
            raise InputError(f"The video {video!r} could be any of {sorted(matches)[:5]}.")
        return matches[0] if matches else None

    def _nearest(self, parts: tuple[str, ...]) -> list[str]:
        shorter = (self._by_path.get(parts[:length]) for length in range(len(parts), 0, -1))
        return self._by_ending.get(parts) or next(filter(None, shorter), [])


def _tidy(written: str) -> str:
    return unicodedata.normalize("NFC", written).replace("\\", "/").removeprefix("./")


def _extension(written: str) -> str:
    return _tidy(written).removeprefix(video_name(written)).lower()


def _outwards(name: str) -> tuple[str, ...]:
    """The base name, then its folders from the nearest."""
    return base_name(name), *name.rsplit("/", _MOST_FOLDERS)[-2::-1]

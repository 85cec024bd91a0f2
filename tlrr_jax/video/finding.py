"""Finds video files and gives them ids. Imports nothing heavy."""

import collections
import dataclasses
import itertools
import logging
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tlrr_jax.errors import InputError
from tlrr_jax.readers import names

_log = logging.getLogger(__name__)
_FOLDERS_TRIED = 100  # Per-frame features are millions of files in thousands of folders.
# Where systems and network drives keep previews, deleted files and snapshots.
_SYSTEM_FOLDER = re.compile(
    r"@(eaDir|tmp|sharebin|Recycle|Recently-Snapshot|Transcode|__thumb|Syno\w+)|#(recycle|snapshot)"
    r"|\$RECYCLE\.BIN|RECYCLER|System Volume Information|found\.\d{3}|lost\+found|~snapshot"
    r"|__MACOSX|Network Trash Folder|Temporary Items",
    re.IGNORECASE,
)
_TRACK_TAG = re.compile(r"\.[^\W\d]+([-_]\w+)*$")  # As in talk.pt-BR.forced.srt.


@dataclasses.dataclass
class Found:
    """The videos by id, and all else that the folders hold."""

    videos: dict[str, Path] = dataclasses.field(default_factory=dict)
    subtitles: dict[Path, list[Path]] = dataclasses.field(default_factory=dict)  # By their video.
    stray_subtitles: list[Path] = dataclasses.field(default_factory=list)
    hidden_videos: list[Path] = dataclasses.field(default_factory=list)
    closed_folders: dict[Path, str] = dataclasses.field(default_factory=dict)  # With the reason.
    other_suffixes: collections.Counter[str] = dataclasses.field(
        default_factory=collections.Counter
    )


def is_video(file: Path) -> bool:
    return file.suffix.lower() in names.VIDEO_SUFFIXES


def _is_subtitles(name: str) -> bool:
    return name.lower().endswith(names.SUBTITLE_SUFFIXES) and not name.startswith("._")


def subtitles_beside(videos: Iterable[Path]) -> dict[Path, list[Path]]:
    """The subtitle files of the videos that have any. Each goes with the longest name that fits."""
    by_folder = collections.defaultdict(list)
    for video in videos:
        by_folder[video.parent].append(video)
    beside = collections.defaultdict(list)
    for folder, asked in by_folder.items():
        try:
            files = sorted(os.listdir(folder))  # noqa: PTH208
        except OSError:  # A folder may let its files be read, and not be listed.
            continue
        if not (subtitles := list(filter(_is_subtitles, files))):
            continue
        owners = collections.defaultdict(set)
        for video in {*asked, *filter(is_video, (folder / name for name in files))}:
            for name in video.name, video.stem:
                owners[_as_text(name).casefold()].add(video)
        for file in subtitles:
            name = _as_text(Path(file).stem).casefold()
            while name not in owners and (tag := _TRACK_TAG.search(name)):
                name = name[: tag.start()]
            for video in owners.get(name, ()):
                beside[video].append(folder / file)
    return {
        video: beside[video] for asked in by_folder.values() for video in asked if video in beside
    }


def is_video_folder(path: str | Path) -> bool:
    """A folder with videos at any depth, and no feature files beside or above the first."""
    folder = Path(path).expanduser()
    listings = _listings(folder, Found()) if folder.is_dir() else ()
    for files in itertools.islice(listings, _FOLDERS_TRIED):
        if any(file.suffix.lower() in names.ARRAY_SUFFIXES for file in files):
            return False
        if any(map(is_video, files)):
            return True
    return False


def find_videos(places: Iterable[Path]) -> dict[str, Path]:
    return search(places).videos


def search(places: Iterable[Path]) -> Found:
    """A file that is named is a video whatever it is called. In folders, its suffix decides."""
    found = Found()
    named: dict[Path, tuple[Path, str]] = {}  # Places may overlap, so by where each file lies.
    for place in places:
        if place.is_dir():
            listed = list(itertools.chain.from_iterable(_listings(place, found)))
            videos = [(file, str(file.relative_to(place))) for file in listed if is_video(file)]
            found.stray_subtitles += (file for file in listed if _is_subtitles(file.name))
            others = (file for file in listed if not (is_video(file) or _is_subtitles(file.name)))
            found.other_suffixes.update(file.suffix.lower() or "without suffix" for file in others)
        elif place.exists():
            videos = [(place, place.name)]
        else:
            raise InputError(f"There is no video or folder at {place}.")
        if not videos:
            suffixes = " ".join(sorted(names.VIDEO_SUFFIXES))
            raise InputError(f"{place} holds no videos. Looked for: {suffixes}")
        for file, name in videos:
            named.setdefault(file.parent.resolve() / file.name, (file, name))
    files = list(named.values())
    found.videos = dict(zip(_ids(files), (file for file, _ in files), strict=True))
    found.subtitles = subtitles_beside(found.videos.values())
    owned = set(itertools.chain.from_iterable(found.subtitles.values()))
    found.stray_subtitles = [file for file in found.stray_subtitles if file not in owned]
    return found


def _ids(files: Sequence[tuple[Path, str]]) -> list[str]:
    """Each file's name without its extension. Only those that would share an id get longer ones."""
    written = [_as_text(name) for _, name in files]
    ids = [names.video_name(name) for name in written]
    for group in _sharing(ids):
        if len({written[k] for k in group}) < len(group):  # The same name in several places.
            paths = [os.path.abspath(files[k][0]) for k in group]  # noqa: PTH100
            above = os.path.commonpath(paths)
            for k, path in zip(group, paths, strict=True):
                written[k] = _as_text(os.path.relpath(path, above))
                ids[k] = names.video_name(written[k])
    for group in _sharing(ids):
        for k in group:
            ids[k] = written[k]
    while groups := _sharing(ids):  # Such as names that differ only in how an accent is encoded.
        for group in groups:
            for number, k in enumerate(group[1:], 2):
                ids[k] = f"{ids[k]} ({number})"
    return ids


def _sharing(ids: Sequence[str]) -> list[list[int]]:
    places = collections.defaultdict(list)
    for place, id_ in enumerate(ids):
        places[id_].append(place)
    return [group for group in places.values() if len(group) > 1]


def _as_text(name: str) -> str:
    """A file's name may not be valid UTF-8."""
    text = name.encode(errors="backslashreplace").decode()
    return unicodedata.normalize("NFC", text).replace("\\", "/")


def _listings(folder: Path, left_out: Found) -> Iterator[list[Path]]:
    """The visible files of the folder, then of each one below it."""
    searched = [folder.resolve()]

    def report(error: OSError) -> None:
        _log.warning("Skipping the folder %s: %s.", error.filename, error.strerror)
        left_out.closed_folders[Path(error.filename)] = "unreadable"

    def is_wanted(below: Path) -> bool:
        if below.name.startswith(".") or _SYSTEM_FOLDER.fullmatch(below.name):
            left_out.closed_folders[below] = "hidden" if below.name[0] == "." else "the system's"
            return False
        if below.is_symlink():
            real = below.resolve()
            if any(real.is_relative_to(other) for other in searched):
                return False  # It is searched anyway.
            if any(other.is_relative_to(real) for other in searched):
                left_out.closed_folders[below] = "a link to a folder above"
                return False
            searched.append(real)
        return True

    for parent, folders, files in os.walk(folder, onerror=report, followlinks=True):
        folders.sort(key=names.natural_order)
        folders[:] = [name for name in folders if is_wanted(Path(parent, name))]
        paths = [Path(parent, name) for name in sorted(files, key=names.natural_order)]
        # macOS writes a `._` file beside each file on a foreign disk. It holds no footage.
        hidden = (path for path in paths if path.name[0] == "." and path.name[:2] != "._")
        left_out.hidden_videos += filter(is_video, hidden)
        yield [path for path in paths if path.name[0] != "."]

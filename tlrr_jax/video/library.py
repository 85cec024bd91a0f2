"""The videos that a command works on, and an account of those that it leaves out."""

import collections
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from tlrr_jax.video import clip_mark, finding

_MOST_NAMED = 10  # For each reason, in the closing line.
_UNREADABLE = "unreadable"


class Library:
    """The videos in some files and folders.

    Attributes:
        paths: the files that have not been skipped, by id.
        subtitles: the subtitle files beside each video file that has any.
        is_several: whether a folder or more than one file was given.
    """

    def __init__(self, places: Sequence[Path]) -> None:
        self._found = self._search(places)
        self.paths = dict(self._found.videos)
        self.subtitles = self._found.subtitles
        self.is_several = len(places) > 1 or any(place.is_dir() for place in places)
        self.skipped: dict[str, list[str]] = collections.defaultdict(list)
        for path in self._found.hidden_videos:
            self.skipped["hidden"].append(str(path))

    @property
    def has_unreadable(self) -> bool:
        return _UNREADABLE in self.skipped

    def keep(self, ids: Iterable[str]) -> None:
        """Narrows the work to these. The rest were not asked for, so do not count as skipped."""
        self.paths = {id_: self.paths[id_] for id_ in ids}

    def skip_own_clips(self) -> None:
        """Unless there is nothing else, in which case they are what the user means."""
        clips = [id_ for id_, path in self.paths.items() if self._is_own_clip(path)]
        if len(clips) < len(self.paths):
            for id_ in clips:
                self.skip(id_, "cut by --clips")

    def skip_unreadable(self, id_: str) -> None:
        self.skip(id_, _UNREADABLE)

    def summary(self, verb: str, encoded: Collection[Path], subtitled: int = 0) -> str:
        """The closing line. `encoded` are the files that were not in the cache."""
        new = sum(path in encoded for path in self.paths.values())
        line = closing_line(verb, len(self.paths), new, sum(map(len, self.skipped.values())))
        reasons = [f"{len(names)} {why} ({_some(names)})" for why, names in self.skipped.items()]
        parts = [f"{line[:-1]}: {', '.join(reasons)}." if reasons else line]
        if subtitled:
            parts.append(f"{subtitled} with subtitles.")
        if folders := self._found.closed_folders:
            parts.append(f"Folders left out: {_some([f'{k} ({v})' for k, v in folders.items()])}.")
        if strays := self._found.stray_subtitles:
            parts.append(f"Subtitles that match no video: {_some(list(map(str, strays)))}.")
        if suffixes := self._found.other_suffixes:
            counts = [f"{count} {suffix}" for suffix, count in suffixes.most_common()]
            parts.append(f"Not taken for videos: {_some(counts)}.")
        return " ".join(parts)

    def skip(self, id_: str, reason: str) -> None:
        self.skipped[reason].append(str(self.paths.pop(id_)))

    def _search(self, places: Sequence[Path]) -> finding.Found:
        return finding.search(places)

    def _is_own_clip(self, path: Path) -> bool:
        return clip_mark.is_on(path)


def closing_line(verb: str, videos: int, encoded: int = 0, skipped: int = 0) -> str:
    return (
        f"{verb} {videos} video{'s' * (videos != 1)}, {encoded} newly encoded, {skipped} skipped."
    )


def _some(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")

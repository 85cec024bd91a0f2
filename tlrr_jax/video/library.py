"""The videos that a command works on, and an account of those that it leaves out."""

import collections
import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from tlrr_jax import digests
from tlrr_jax.errors import InputError
from tlrr_jax.video import clip_mark, finding

_log = logging.getLogger(__name__)
_Video = TypeVar("_Video")

_MOST_NAMED = 10  # For each reason, in the closing line.
_UNREADABLE = "unreadable"


class Library:
    """The videos in some files and folders.

    Attributes:
        paths: the files that have not been skipped, by id.
        is_several: whether a folder or more than one file was given.
    """

    def __init__(self, places: Sequence[Path]) -> None:
        self._found = finding.search(places)
        self.paths = dict(self._found.videos)
        self.is_several = len(places) > 1 or any(place.is_dir() for place in places)
        self._skipped: dict[str, list[str]] = collections.defaultdict(list)
        for path in self._found.hidden_videos:
            self._skipped["hidden"].append(str(path))

    @property
    def has_unreadable(self) -> bool:
        return _UNREADABLE in self._skipped

    def keep(self, ids: Iterable[str]) -> None:
        """Narrows the work to these. The rest were not asked for, so do not count as skipped."""
        self.paths = {id_: self.paths[id_] for id_ in ids}

    def skip_own_clips(self) -> None:
        """Unless there is nothing else, in which case they are what the user means."""
        clips = [id_ for id_, path in self.paths.items() if clip_mark.is_on(path)]
        if len(clips) < len(self.paths):
            for id_ in clips:
                self._skip(id_, "cut by --clips")

    def skip_copies(self) -> None:
        """Of files with the same content, keeps the one with the shortest id."""
        by_size = collections.defaultdict(list)
        for id_, path in self.paths.items():
            if path.is_file():
                by_size[path.stat().st_size].append(id_)
        for ids in (ids for size, ids in by_size.items() if size and len(ids) > 1):
            originals: dict[str, str] = {}
            for id_ in sorted(ids, key=len):
                try:
                    original = originals.setdefault(digests.of_files([self.paths[id_]]), id_)
                except OSError:  # Encoding will say why.
                    continue
                if original != id_:
                    _log.info("%s is a copy of %s.", self.paths[id_], self.paths[original])
                    self._skip(id_, "identical to another")

    def skip_unreadable(self, id_: str) -> None:
        self._skip(id_, _UNREADABLE)

    def readable(
        self, encode_each: Callable[[dict[str, Path]], Iterable[_Video | InputError]]
    ) -> Iterator[_Video]:
        """Encodes `paths`, and names and skips those that fail. Stops if all do."""
        paths = dict(self.paths)
        for id_, result in zip(paths, encode_each(paths), strict=True):
            if not isinstance(result, InputError):
                yield result
            elif not self.is_several:
                raise result
            else:
                _log.error("%s", result)
                self.skip_unreadable(id_)
        if not self.paths:
            raise InputError(f"None of the videos can be read. {self.summary('Searched', ())}")

    def summary(self, verb: str, encoded: Collection[Path]) -> str:
        """The closing line. `encoded` are the files that were not in the cache."""
        new = sum(path in encoded for path in self.paths.values())
        line = closing_line(verb, len(self.paths), new, sum(map(len, self._skipped.values())))
        reasons = [f"{len(names)} {why} ({_some(names)})" for why, names in self._skipped.items()]
        parts = [f"{line[:-1]}: {', '.join(reasons)}." if reasons else line]
        if folders := self._found.closed_folders:
            parts.append(f"Folders left out: {_some([f'{k} ({v})' for k, v in folders.items()])}.")
        if suffixes := self._found.other_suffixes:
            counts = [f"{count} {suffix}" for suffix, count in suffixes.most_common()]
            parts.append(f"Not taken for videos: {_some(counts)}.")
        return " ".join(parts)

    def _skip(self, id_: str, reason: str) -> None:
        self._skipped[reason].append(str(self.paths.pop(id_)))


def closing_line(verb: str, videos: int, encoded: int = 0, skipped: int = 0) -> str:
    return (
        f"{verb} {videos} video{'s' * (videos != 1)}, {encoded} newly encoded, {skipped} skipped."
    )


def _some(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")

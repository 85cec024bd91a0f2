"""How far indexing has come, and how long it will go on."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self


class Progress:
    """The time left goes by the files' sizes, as their lengths are not known beforehand.

    Attributes:
        done, total: videos, with those that were ready before.
    """

    def __init__(self, ready: int = 0, waiting: Iterable[Path] = ()) -> None:
        self._sizes = {path: _size(path) for path in waiting}
        self.done, self.total, self.is_running = ready, ready + len(self._sizes), False
        self._bytes_left, self._bytes_encoded = sum(self._sizes.values()), 0
        self._started = self._advanced = time.monotonic()

    @property
    def seconds_left(self) -> float | None:
        """None until a video has been encoded."""
        if not self._bytes_encoded:
            return None
        pace = (self._advanced - self._started) / self._bytes_encoded
        return max(pace * self._bytes_left - (time.monotonic() - self._advanced), 0)

    def advance(self, path: Path, *, was_encoded: bool) -> None:
        """A video that came from the cache says nothing about the pace."""
        self.done, self._advanced = self.done + 1, time.monotonic()
        self._bytes_left -= self._sizes[path]
        self._bytes_encoded += self._sizes[path] * was_encoded

    @contextlib.contextmanager
    def shown(self) -> Iterator[Self]:
        self.is_running = True
        try:
            yield self
        finally:
            self.is_running = False


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:  # Encoding will say why.
        return 0

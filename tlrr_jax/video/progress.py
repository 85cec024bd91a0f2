"""How far the encoding of some videos has come, and how long it will go on."""

import contextlib
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import tqdm

_SETTLING_SECONDS = 8  # The first frames wait for compilation, and then come in bursts.


class Progress:
    """The time left goes by the files' sizes, as their lengths are not known beforehand.

    Attributes:
        done, total: videos, with those that were `ready` before.
    """

    def __init__(self, waiting: Iterable[Path] = (), ready: int = 0) -> None:
        waiting = list(waiting)
        self.done, self.total = ready, ready + len(waiting)
        self._sizes = {path: _size(path) for path in waiting}
        self._left = {path: float(size) for path, size in self._sizes.items()}
        self._all = self._all_left = float(sum(self._sizes.values()))
        self._encoded, self._started = 0.0, 0.0  # Bytes, since the first frame.
        self._changing = threading.Lock()
        self._bar: tqdm.tqdm | None = None

    @property
    def seconds_left(self) -> float | None:
        """None until there is a pace to go by."""
        elapsed = time.monotonic() - self._started
        if not self._encoded or elapsed < _SETTLING_SECONDS:
            return None
        return elapsed * max(self._all_left, 0) / self._encoded

    def encoded(self, path: Path, share: float) -> None:
        """Another share of the video is encoded."""
        with self._changing:
            if self._started:
                self._encoded += share * self._sizes[path]
            self._started = self._started or time.monotonic()
            self._advance(path, share * self._sizes[path])

    def finished(self, path: Path) -> None:
        """Also for one that was cached or is unreadable, which says nothing about the pace."""
        with self._changing:
            self.done += 1
            self._advance(path, self._left[path])

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        """Draws a bar, if the work takes a while and there is a terminal to draw it in."""
        form = "{percentage:3.0f}%|{bar}| {desc}"
        self._bar = tqdm.tqdm(total=1, disable=None, delay=1, leave=False, bar_format=form)
        with self._bar:
            yield

    def _advance(self, path: Path, size: float) -> None:
        self._left[path] -= size
        self._all_left -= size
        if self._bar is not None and not self._bar.disable:
            text = f"video {min(self.done + 1, self.total)} of {self.total}"
            if (seconds := self.seconds_left) is not None:
                text += f", {tqdm.tqdm.format_interval(seconds)} left"
            self._bar.set_description_str(text, refresh=False)
            self._bar.update(min(1 - self._all_left / max(self._all, 1), 1) - self._bar.n)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:  # Encoding will say why.
        return 0

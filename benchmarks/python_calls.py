"""One Python call of `benchmarks.commands`: python -m benchmarks.python_calls NAME OUT

Run in the folder of inputs. Prints the seconds of the first call, and of one with new sentences.
"""

import itertools
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import numpy as np

from tlrr_jax import compilation_cache

if TYPE_CHECKING:
    from tlrr_jax import Localizer

Call = Callable[[], object]

_numbers = itertools.count()


def _sentence() -> str:
    return f"someone opens door number {next(_numbers)}"


def _localizer(run: bool = True) -> "Localizer":
    from tlrr_jax import Localizer

    return Localizer.load("run") if run else Localizer.zero_shot()


def _rows(file: str) -> dict[str, np.ndarray]:
    with h5py.File(file) as features:
        return {name: features[name][()] for name in features}


def _on_a_long_video(method: str) -> Call:
    localizer, rows = _localizer(), _rows("long.h5")["long"]
    video = localizer.encode(rows, len(rows))
    return lambda: getattr(localizer, method)(video, _sentence())


def _on_many_videos(work: Callable) -> Call:
    localizer = _localizer()
    videos = [localizer.encode(rows, len(rows), name=k) for k, rows in _rows("more.h5").items()]
    return lambda: work(localizer, videos)


def _encoding() -> Call:
    localizer = _localizer(run=False)
    return lambda: localizer.encode("video.mp4")


def _saving() -> Call:
    localizer = _localizer()
    return lambda: localizer.save(Path(sys.argv[2], str(next(_numbers))))


CALLS: dict[str, Callable[[], Call]] = {
    "load": lambda: _localizer,
    "zero_shot": lambda: lambda: _localizer(run=False),
    "encode": _encoding,
    "locate": lambda: _on_a_long_video("locate"),
    "score_map": lambda: _on_a_long_video("score_map"),
    "locate_all": lambda: _on_many_videos(
        lambda localizer, videos: localizer.locate_all(videos, [_sentence() for _ in range(5)])
    ),
    "add_supports": lambda: _on_many_videos(
        lambda localizer, videos: localizer.add_supports((v, _sentence(), 2, 9) for v in videos)
    ),
    "save": _saving,
}

if __name__ == "__main__":
    compilation_cache.switch_on()
    call = CALLS[sys.argv[1]]()
    for _ in range(2):
        began = time.perf_counter()
        call()
        print(time.perf_counter() - began)

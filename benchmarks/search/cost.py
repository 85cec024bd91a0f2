"""Do time and memory grow no faster than a video's length?"""

import multiprocessing
import re
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.search.figures import Figure, Values
from benchmarks.search.sets import Bench, joined
from tlrr_jax import Localizer

_WARM_UP_SECONDS = 600


def long_videos(bench: Bench) -> Iterator[Figure]:
    for hours in 1, 10:
        labelled = joined(bench.charades, 3600 * hours)
        query = labelled.queries[0]
        bench.runs.mkdir(parents=True, exist_ok=True)
        np.save(path := bench.runs / "long-video.npy", labelled.rows[query.video])
        # Fetched here, so that the text encoder is no part of the measured process's memory.
        Localizer.zero_shot(labelled.space).run.embed(labelled.space, [query.sentence])
        # A process's peak never falls, so each length gets a new one.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            times, memory = process.submit(_measure, path, labelled.space, query.sentence).result()
        yield Figure(f"{hours} h: ms to locate / then to find_all", 1, "linear", Values(times))
        yield Figure(f"{hours} h: peak MB / its growth from 10 min", 1, "linear", Values(memory))


def _measure(path: Path, space: str, sentence: str) -> tuple[list[float], list[float]]:
    localizer = Localizer.zero_shot(space)

    def milliseconds(rows: np.ndarray) -> list[float]:
        started = time.perf_counter()
        video = localizer.encode(rows, len(rows))
        localizer.locate(video, sentence)
        located = time.perf_counter()
        localizer.find_all(video, sentence)
        return [1000 * (located - started), 1000 * (time.perf_counter() - located)]

    milliseconds(np.load(path, mmap_mode="r")[:_WARM_UP_SECONDS])
    warm = _peak_megabytes()
    return milliseconds(np.load(path)), [_peak_megabytes(), _peak_megabytes() - warm]


def _peak_megabytes() -> float:
    """Linux only. `getrusage` would count the parent's peak too."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024

"""How long a new sentence takes against a large library, beside FAISS's flat scan.

  python -m benchmarks.thousand_hours DATA SCRATCH [--hours 1000] [--minutes 10]

The library is DATA's 485 MSR-VTT clips among filler videos, whose shots are those clips with their
dimensions' signs flipped at random. SCRATCH keeps it (5.5 GB). The peer needs `faiss-cpu`, and
11 GB of memory.
"""

import argparse
import functools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.search.sets import Bench, Labelled
from tlrr_jax import Localizer, Mark, compilation_cache
from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.evaluation import table
from tlrr_jax.readers.feature_file import FeatureWriter, StoredVideo
from tlrr_jax.readers.features import Features
from tlrr_jax.records import Rows
from tlrr_jax.serve.messages import Question

_WARM_UP, _TIMED, _COMMANDS, _MARKS = 5, 30, 3, 6


def _videos(clips: Labelled, hours: int, minutes: int) -> Iterator[tuple[str, Rows, float]]:
    random, real = np.random.default_rng(0), np.concatenate(list(clips.rows.values()))
    mean = real.mean(axis=0)
    for number in range(60 * hours // minutes):
        picked = (random.integers(len(real)) + np.arange(60 * minutes)) % len(real)
        signs = random.choice(np.array([-1, 1], np.float32), real.shape[1])
        yield f"filler-{number}", unit_length(mean + (real[picked] - mean) * signs), 60 * minutes
    for name, seconds in clips.durations.items():
        yield name, clips.rows[name], seconds


def _write_library(path: Path, data: Path, videos: Iterator[tuple[str, Rows, float]]) -> None:
    with Features(data / "msrvtt/siglip2.h5") as source:
        made = source.describe(0, "", 1)
    writer = FeatureWriter(path, feature_space=made.space, encoder_revision=made.revision, fps=1)
    writer.add((*video, StoredVideo()) for video in videos)


def _timed(ask: Callable[[str], object], sentences: Sequence[str]) -> tuple[list[float], list]:
    seconds, answers = [], []
    for sentence in sentences:
        started = time.perf_counter()
        answers.append(ask(sentence))
        seconds.append(time.perf_counter() - started)
    return seconds[_WARM_UP:], answers


def _command(*arguments: object) -> tuple[float, float]:
    """Its seconds, and its peak memory in GiB. Linux would count a large parent's memory too."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "tlrr_jax", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - started, usage.ru_maxrss / 2**20


def _flat_scan(path: Path, localizer: Localizer) -> Callable[[str], str]:
    import faiss

    space = localizer.run.model.features.space
    with Features(path) as features:
        index = faiss.IndexFlatIP(localizer.run.model.features.width)
        counts = [len(features.rows(id_)) for id_ in features.ids]
        index.codes.resize(sum(counts) * index.code_size)  # Growing would double its memory.
        index.codes.resize(0)
        for id_ in features.ids:
            index.add(features.rows(id_))
        owners = np.repeat(features.ids, counts)
    # Like ours, it has to embed the sentence. `encode` passes the cache by.
    return lambda text: owners[index.search(localizer.run.embed.encode(space, [text]), 5)[1][0, 0]]


def _spread(seconds: Sequence[float]) -> str:
    return f"{statistics.median(seconds):.3f} s ({min(seconds):.3f} to {max(seconds):.3f})"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("scratch", type=Path, metavar="SCRATCH")
    parser.add_argument("--hours", type=int, default=1000)
    parser.add_argument("--minutes", type=int, default=10, help="of each filler video")
    parser.add_argument("--no-peer", action="store_true")
    args = parser.parse_args()
    os.environ["TLRR_CACHE"] = str(args.scratch / "cache")
    for stale in (args.scratch / "cache/sentences").glob("*.sqlite"):
        stale.unlink()  # Every sentence has to be a new one.
    compilation_cache.switch_on()

    clips = Bench(args.data, 1, args.scratch, None).msrvtt
    path = args.scratch / f"{args.hours}-hours-{args.minutes}-minutes.h5"
    if not path.exists():
        _write_library(path, args.data, _videos(clips, args.hours, args.minutes))
        time.sleep(2)  # A file that has only just changed gets no index.
    indexing = _command("index", path)
    spare = [query.sentence for query in clips.queries[-_COMMANDS - 1 :]]
    seconds, memory = zip(*[_command("locate", path, text) for text in spare][1:], strict=True)

    localizer, queries = Localizer.zero_shot(clips.space), clips.queries[: _WARM_UP + _TIMED]
    videos = localizer.index(path)
    judged = [videos.named(f"filler-{number}") for number in range(_MARKS)]

    def as_the_app(text: str, marks: int) -> object:
        made = [Mark(video, text, 10, 20, k % 2 == 0) for k, video in enumerate(judged[:marks])]
        return localizer.locate_all(videos, [text], Question().top, marks=made)

    askers = {"locate_all": lambda text: localizer.locate_all(videos, [text])[0][0].video}
    if not args.no_peer:
        askers["FAISS IndexFlatIP"] = _flat_scan(path, localizer)
    rows = [
        ["tlrr index", f"{indexing[0]:.1f} s, {indexing[1]:.2f} GiB", ""],
        ["tlrr locate", f"{_spread(seconds)}, {max(memory):.2f} GiB", ""],
    ]
    for name, ask in askers.items():
        times, first = _timed(ask, [query.sentence for query in queries])
        right = sum(video == query.video for video, query in zip(first, queries, strict=True))
        rows.append([name, _spread(times), f"{right} of {len(queries)}"])
    for marks in 0, _MARKS:
        sentences = [f"{query.sentence}, take {marks}" for query in queries]
        times, _ = _timed(functools.partial(as_the_app, marks=marks), sentences)
        rows.append([f"As the app asks, with {marks} marks", _spread(times), ""])
    print(table.markdown(["", "Median time (range)", "Right clip first"], rows))


if __name__ == "__main__":
    main()

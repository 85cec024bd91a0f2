"""Build time, memory and waiting for input at multiples of ActivityNet Captions' size.

    python -m benchmarks.scale [--times 1 10] [--rows 32] [--width 128]

One time is 14,926 generated videos with 5 queries each; two thirds of the videos are trained on.
Each size is measured in a process of its own, with an empty cache.
"""

import argparse
import concurrent.futures
import csv
import multiprocessing
import os
import resource
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

from tlrr_jax import config
from tlrr_jax.data_prep import generated
from tlrr_jax.data_prep.ingest import load_corpus
from tlrr_jax.evaluation import table

_VIDEOS, _QUERIES_EACH, _SECONDS = 14_926, 5, 120


def write_inputs(folder: Path, videos: int, rows: int, width: int) -> None:
    rng = np.random.default_rng(0)
    sentences = [query.sentence for query in generated.world()[0]]
    with (
        h5py.File(folder / "features.h5", "w") as features,
        (folder / "rows.csv").open("w") as file,
    ):
        moments = csv.writer(file)
        moments.writerow(["video", "start", "end", "duration", "split", "query"])
        for video in range(videos):
            features[str(video)] = rng.random((rows, width), np.float32).astype(np.float16)
            for start in rng.integers(_SECONDS - 30, size=_QUERIES_EACH):
                sentence = sentences[rng.integers(len(sentences))]
                split = "train" if video % 3 else "test"
                moments.writerow([video, start, start + 30, _SECONDS, split, sentence])


def measure(folder: Path, seconds: float) -> list[str]:
    os.environ["TLRR_CACHE"] = str(folder / "cache")
    keys = {
        "data.annotations": folder / "rows.csv",
        "data.features": folder / "features.h5",
        "model.sentence_encoder": "generated",
        "train.resident_gib": 0,
    }
    began = time.perf_counter()
    chosen = config.load("custom", keys)
    corpus = load_corpus(chosen.data, chosen.seed)
    built = time.perf_counter()

    from benchmarks.training import time_loop

    _, batches = time_loop(chosen, corpus, seconds)
    return [
        f"{sum(map(len, corpus.splits.values())):,}",
        f"{built - began:.0f}",
        *(f"{part:.1f}" for part in (*batches.preparing, batches.compiling)),
        f"{batches.steps / batches.elapsed:.3g}",
        f"{batches.waited / batches.elapsed:.1%}",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--rows", type=int, default=32, help="of features, for each video")
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--seconds", type=float, default=10, help="of training")
    args = parser.parse_args()
    rows = []
    for times in args.times:
        fresh = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with tempfile.TemporaryDirectory() as folder, fresh:
            write_inputs(Path(folder), round(times * _VIDEOS), args.rows, args.width)
            rows.append(
                [f"{times:g}x", *fresh.submit(measure, Path(folder), args.seconds).result()]
            )
    parts = [f"{part}, s" for part in ("Build", "Bank", "Videos", "Retrieval", "Compilation")]
    header = ["Size", "Queries", *parts, "Steps/s", "Input", "Peak GiB"]
    print(table.markdown(header, rows))


if __name__ == "__main__":
    main()

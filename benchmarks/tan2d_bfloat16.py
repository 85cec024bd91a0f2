"""How often bfloat16 products leave a trained run's best span unchanged.

    python -m benchmarks.tan2d_bfloat16 RUN

It answers the run's validation and test queries once in each precision.
"""

import argparse

import numpy as np

from tlrr_jax import spans
from tlrr_jax.data_prep.ingest import load_corpus
from tlrr_jax.inference.predictor import Predictor
from tlrr_jax.records import TRAIN
from tlrr_jax.run.trained import Run
from tlrr_jax.training.videos import loader


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("run")
    args = parser.parse_args()

    runs = [Run.load(args.run, {"dtype": dtype}) for dtype in ("float32", "bfloat16")]
    corpus = load_corpus(runs[0].config.data, runs[0].config.seed)
    queries = [query for name, split in corpus.splits.items() if name != TRAIN for query in split]
    exact, rounded = (
        Predictor(run, 32).answer(queries, loader(run.model, queries, corpus.rows), top=1)
        for run in runs
    )
    same = (exact.spans == rounded.spans).all(axis=(1, 2))
    print(f"Best span unchanged: {same.sum()} of {len(same)} queries, {same.mean():.2%}")
    print(f"Largest change in its score: {np.abs(exact.scores - rounded.scores).max():.1e}")
    if not same.all():
        overlaps = spans.iou(exact.spans[~same], rounded.spans[~same])
        print(f"Median IoU of a changed span with the old one: {np.median(overlaps):.2f}")


if __name__ == "__main__":
    main()

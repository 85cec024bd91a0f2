"""Do labels beat zero-shot, on long videos and on classes that they never show?"""

import json
from collections.abc import Iterator, Mapping

import h5py
import numpy as np

import tlrr_jax
from benchmarks.search import asking
from benchmarks.search.figures import Figure, Values, percent
from benchmarks.search.sets import THUMOS_FEATURES, Bench, Labelled, joined
from tlrr_jax import Localizer
from tlrr_jax.data_prep.datasets import FOLDS
from tlrr_jax.evaluation.detection import METRIC
from tlrr_jax.records import TRAIN, UNSEEN


def five_minutes(bench: Bench) -> Iterator[Figure]:
    yield _on_joined(bench, minutes=5)


def hour(bench: Bench) -> Iterator[Figure]:
    yield _on_joined(bench, minutes=60)


def held_out_classes(bench: Bench) -> Iterator[Figure]:
    data = {
        "data.annotations": str(bench.data / "thumos"),
        "data.features": str(bench.data / THUMOS_FEATURES),
        "data.feature_space": "minilm",
    }
    trained, zero_shot = [], []
    for fold in range(0, FOLDS, bench.every):
        for splits, keys in (trained, _length(bench)), (zero_shot, {"model.name": "zero_shot"}):
            overrides = {**data, **keys, "data.fold": fold}
            run = tlrr_jax.train("thumos", overrides=overrides, parent=bench.runs)
            splits.append(run.results.splits[UNSEEN])
    yield Figure(
        f"THUMOS14's held-out classes, trained on the others: mAP, mean of {len(trained)} folds",
        sum(split.n for split in trained),
        "> baseline",
        Values([np.mean([split[METRIC] for split in trained])]),
        "zero-shot",
        Values([np.mean([split[METRIC] for split in zero_shot])]),
    )


def train_on(bench: Bench, labelled: Labelled, name: str) -> Localizer:
    """Trains on all of a set as a user would, from a file of moments and a file of features."""
    (folder := bench.runs / f"{name}-data").mkdir(parents=True, exist_ok=True)
    with (folder / "moments.jsonl").open("w", encoding="utf-8") as file:
        for query in labelled.queries:
            row = {"video": query.video, "query": query.sentence, "duration": query.duration}
            row["correct"] = query.correct
            for start, end in query.spans:
                print(json.dumps({**row, "start": start, "end": end, "split": TRAIN}), file=file)
    with h5py.File(folder / "features.h5", "w") as features:
        for video in labelled.durations:
            features[video] = labelled.rows[video]
    overrides = {
        "data.annotations": str(folder / "moments.jsonl"),
        "data.features": str(folder / "features.h5"),
        "data.feature_space": labelled.space,
        **_length(bench),
    }
    return Localizer.load(tlrr_jax.train("custom", overrides=overrides, parent=bench.runs))


def _on_joined(bench: Bench, minutes: int) -> Figure:
    train, test = (joined(half, 60 * minutes) for half in bench.charades.halves())
    queries = test.queries[:: bench.every]

    def recall(localizer: Localizer) -> Values:
        answered = asking.first_spans(asking.of_own_videos(localizer, test, queries))
        return Values(half_b=[percent(asking.hits(queries, answered))])

    return Figure(
        f"Charades joined into {minutes} minutes, trained on half A: R1@0.5",
        len(queries),
        "baseline + 3",
        recall(train_on(bench, train, f"charades-{minutes}-minutes")),
        "zero-shot",
        recall(asking.zero_shot(test.space)),
    )


def _length(bench: Bench) -> Mapping[str, int]:
    return {"train.steps": bench.steps} if bench.steps else {}

"""Accuracy by a sentence's novelty and by its moment's length; stated against real chances."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from jaxtyping import Float

from tlrr_jax.encoders.text import Embedder
from tlrr_jax.evaluation import metrics
from tlrr_jax.evaluation.intervals import bootstrap
from tlrr_jax.models import fixed_window
from tlrr_jax.records import Query
from tlrr_jax.report.runs import RunFolder

METRIC = "R1@0.5"
CONTROL = "prior (fixed window)"
_GROUPS = 5
_CHUNK = 1024  # Test sentences compared with the training set at a time.

PerQuery = Float[np.ndarray, " queries"]


@dataclasses.dataclass(frozen=True)
class Fold:
    """The test queries of one dataset, and each row's hits on them, averaged over its seeds."""

    queries: list[Query]
    train: tuple[Query, ...]
    hits: dict[str, PerQuery]

    @classmethod
    def of(cls, rows: Mapping[str, Sequence[RunFolder]]) -> "Fold":
        folders = [folder for seeds in rows.values() for folder in seeds]
        queries = [answer.query for answer in folders[0].answers]
        train = next(filter(None, (folder.training_queries for folder in folders)), ())
        hits = {
            name: np.mean([metrics.of_answers(run.answers)[METRIC] for run in runs], axis=0)
            for name, runs in rows.items()
        }
        if train:
            window = fixed_window.predict(fixed_window.fit(train), queries, 1)
            hits[CONTROL] = metrics.per_query(queries, window)[METRIC]
        return cls(queries, train, hits)


@dataclasses.dataclass(frozen=True)
class Breakdown:
    """Queries in groups of about equal size, by a rising quantity."""

    ranges: list[tuple[float, float]]
    counts: list[int]
    scores: dict[str, Float[np.ndarray, "groups 3"]]  # By row: the mean, and its interval.


def by(folds: Sequence[Fold], quantity: Callable[[Fold], PerQuery]) -> Breakdown:
    values = np.concatenate([quantity(fold) for fold in folds])
    names = [name for name in folds[0].hits if all(name in fold.hits for fold in folds)]
    hits = {name: np.concatenate([fold.hits[name] for fold in folds]) for name in names}
    recordings = np.array([query.recording for fold in folds for query in fold.queries])
    edges = np.quantile(values, np.arange(1, _GROUPS) / _GROUPS)
    numbers = np.searchsorted(edges, values)  # Equal values stay together.
    groups = [numbers == number for number in np.unique(numbers)]

    scores = defaultdict(list)
    for inside in groups:
        in_group = {name: hit[inside] for name, hit in hits.items()}
        for name, interval in bootstrap(in_group, recordings[inside].tolist()).items():
            scores[name].append([in_group[name].mean(), *interval])
    return Breakdown(
        [(values[inside].min(), values[inside].max()) for inside in groups],
        [int(inside.sum()) for inside in groups],
        {name: np.array(rows) for name, rows in scores.items()},
    )


def moment_seconds(fold: Fold) -> PerQuery:
    return np.array([query.spans[0][1] - query.spans[0][0] for query in fold.queries]).round(3)


def distance_to_training(fold: Fold, encoder: str) -> PerQuery:
    """One less the cosine between each test sentence and its nearest training sentence."""
    embed = Embedder()
    train = embed(encoder, sorted({query.sentence for query in fold.train}))
    test = embed(encoder, [query.sentence for query in fold.queries])
    chunks = np.split(test, range(_CHUNK, len(test), _CHUNK))
    nearest = np.concatenate([(chunk @ train.T).max(axis=1) for chunk in chunks])
    return np.maximum(1 - nearest, 0).round(4)


def reliability(folders: Sequence[RunFolder], split: str) -> Float[np.ndarray, "bins 3"]:
    """The runs' bins joined: mean stated confidence, real hit rate, and the share of answers."""
    totals: dict[float, np.ndarray] = defaultdict(lambda: np.zeros(3))
    for folder in folders:
        for part in folder.results.splits[split].confidence.reliability or ():
            totals[part.confidence[0]] += np.array([part.stated, part.hit, 1]) * part.n
    sums = np.array([totals[low] for low in sorted(totals)]).reshape(-1, 3)
    return np.column_stack([sums[:, :2] / sums[:, 2:], sums[:, 2] / sums[:, 2].sum()])

"""Compares finished runs, query by query: means over folds and seeds, and paired differences."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from etils import epath
from jaxtyping import Float

from tlrr_jax.evaluation import metrics
from tlrr_jax.evaluation.intervals import bootstrap
from tlrr_jax.run.results import PRIOR, AnsweredQuery, Results, Scores, read_answers


@dataclasses.dataclass(frozen=True, kw_only=True)
class Row(Scores):
    """One setting's scores on one split, averaged over its folds and seeds."""

    model: str
    n: int  # Queries, over all folds.
    by_seed: list[float]  # R1@0.5.
    training_seconds: float
    seconds_per_query: float
    runs: list[str]
    prior: Scores | None = None  # The control, on the same queries.
    difference: Scores | None = None  # From the split's first row, if that has the same queries.
    paper: Scores | None = None  # As published, where the features allow the comparison.

    def to_json(self) -> dict[str, Any]:
        others = {"prior": self.prior, "difference": self.difference, "paper": self.paper}
        return super().to_json() | {
            "n": self.n,
            "R1@0.5 by seed": self.by_seed,
            "training_seconds": self.training_seconds,
            "seconds_per_query": self.seconds_per_query,
            "runs": self.runs,
            **{name: scores.to_json() for name, scores in others.items() if scores},
        }


@dataclasses.dataclass(frozen=True)
class Comparison:
    generated: bool  # Whether any of the data is.
    splits: dict[str, dict[str, Row]]  # Rows by split and name.

    @classmethod
    def of_run(cls, results: Results) -> Self:
        """One run's stored scores, as a comparison of one row."""
        splits = {
            split: {results.model["name"]: _row(scores, [results], split, [results.run], seeds=1)}
            for split, scores in results.splits.items()
        }
        return cls(results.data.generated, splits)

    def to_json(self) -> dict[str, Any]:
        splits = {
            split: {name: row.to_json() for name, row in rows.items()}
            for split, rows in self.splits.items()
        }
        return {"generated": self.generated, "splits": splits}


@dataclasses.dataclass(frozen=True)
class _Pooled:
    """The queries of several runs, weighted so that every run counts the same."""

    ids: list[str]
    recordings: list[str]
    weights: Float[np.ndarray, " queries"]
    values: metrics.PerQuery

    @classmethod
    def of(cls, runs: Sequence[Sequence[AnsweredQuery]]) -> Self:
        values = list(map(metrics.of_answers, runs))
        queries = [answer.query for answers in runs for answer in answers]
        return cls(
            [query.id for query in queries],
            [query.recording for query in queries],
            np.concatenate([np.full(len(answers), 1 / len(answers)) for answers in runs]),
            {name: np.concatenate([of_run[name] for of_run in values]) for name in values[0]},
        )

    def scores(self, *, paired: bool = False) -> Scores:
        means = {
            name: round(float(np.average(value, weights=self.weights)), 4)
            for name, value in self.values.items()
        }
        return Scores(means, bootstrap(self.values, self.recordings, self.weights, paired=paired))


def compare(runs: Mapping[str, Sequence[Sequence[epath.Path]]]) -> Comparison:
    """Summarises run folders given by row name, fold and seed. Rows are paired with the first.

    Intervals resample recordings, each with all its folds and seeds.
    """
    generated, splits, first = False, dict[str, dict[str, Row]](), dict[str, _Pooled]()
    for name, folds in runs.items():
        folders = [folder for seeds in folds for folder in seeds]
        results = list(map(Results.read, folders))
        generated |= any(of_run.data.generated for of_run in results)
        for split in results[0].splits:
            if not all(split in of_run.splits for of_run in results):
                continue
            pooled = _Pooled.of([read_answers(folder, split) for folder in folders])
            row = _row(pooled.scores(), results, split, list(map(str, folders)), len(folds[0]))
            base = first.setdefault(split, pooled)
            if base is not pooled and base.ids == pooled.ids:
                changes = {key: pooled.values[key] - base.values[key] for key in base.values}
                difference = dataclasses.replace(pooled, values=changes).scores(paired=True)
                row = dataclasses.replace(row, difference=difference)
            splits.setdefault(split, {})[name] = row
    return Comparison(generated, splits)


def _row(
    scores: Scores, results: Sequence[Results], split: str, folders: list[str], seeds: int
) -> Row:
    """`results` holds each fold's seeds in turn."""
    parts = [of_run.splits[split] for of_run in results]
    by_seed = np.reshape([part["R1@0.5"] for part in parts], (-1, seeds)).mean(axis=0)
    prior = None
    if controls := [part.controls[PRIOR] for part in parts if PRIOR in part.controls]:
        prior = Scores({key: _mean([c[key] for c in controls]) for key in controls[0].means})
    # Detection mAP is no mean over queries, so the runs' own figures are averaged.
    others = [key for key in parts[0].means if all(key in part.means for part in parts)]
    return Row(
        {key: _mean([part[key] for part in parts]) for key in others} | scores.means,
        scores.intervals,
        model=results[0].model["name"],
        n=sum(part.n for part in parts) // seeds,
        by_seed=by_seed.round(4).tolist(),
        training_seconds=_mean([of_run.training_seconds for of_run in results]),
        seconds_per_query=_mean([part.seconds / part.n for part in parts], digits=6),
        runs=folders,
        prior=prior,
    )


def _mean(values: Sequence[float], digits: int = 4) -> float:
    return round(float(np.mean(values)), digits)

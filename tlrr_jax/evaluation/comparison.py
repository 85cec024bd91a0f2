"""Compares finished runs, query by query: means over folds and seeds, and paired differences."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from etils import epath

from tlrr_jax.evaluation.pooling import Pooled, Runs
from tlrr_jax.run.results import (
    PRIOR,
    CommonestAnswer,
    Results,
    Scores,
    SplitResult,
    StressResult,
    read_answers,
)

BLINDING_KEYS = ("use_text", "use_video")  # A run that turns one off is always named so.
LEAD_METRIC = "R1@0.5"
_FirstStressed = dict[str, tuple[Pooled, Pooled]]  # By test: the scores under it, and its effect.


@dataclasses.dataclass(frozen=True, kw_only=True)
class StressRow(StressResult):
    """Also paired with the split's first row, if that had the same test on the same queries."""

    difference: Scores | None = None  # Between the two rows' scores under the stress,
    effect_difference: Scores | None = None  # and between the stress's effects on them.

    def to_json(self) -> dict[str, Any]:
        paired = {"difference": self.difference, "effect_difference": self.effect_difference}
        return super().to_json() | {name: of.to_json() for name, of in paired.items() if of}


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
    commonest_answer: CommonestAnswer | None = None  # Of the run whose answers vary least.
    stress: dict[str, StressRow] = dataclasses.field(default_factory=dict)  # By test.

    def to_json(self) -> dict[str, Any]:
        others = {"prior": self.prior, "difference": self.difference, "paper": self.paper}
        return super().to_json() | {
            "n": self.n,
            "R1@0.5 by seed": self.by_seed,
            "training_seconds": self.training_seconds,
            "seconds_per_query": self.seconds_per_query,
            "runs": self.runs,
            **{name: scores.to_json() for name, scores in others.items() if scores},
            "commonest_answer": self.commonest_answer and dataclasses.asdict(self.commonest_answer),
            "stress": {test: row.to_json() for test, row in self.stress.items()},
        }


@dataclasses.dataclass(frozen=True)
class Lead:
    """A split's best row against its second best, by `LEAD_METRIC`."""

    best: str
    second: str
    difference: Scores


@dataclasses.dataclass(frozen=True)
class Comparison:
    generated: bool  # Whether any of the data is.
    splits: dict[str, dict[str, Row]]  # Rows by split and name.
    leads: dict[str, Lead] = dataclasses.field(default_factory=dict)  # By split.

    @classmethod
    def of_run(cls, results: Results) -> Self:
        """One run's stored scores, as a comparison of one row."""
        blinded = [f"{key}=False" for key in BLINDING_KEYS if not results.model.get(key, True)]
        name, splits = ", ".join([results.model["name"], *blinded]), {}
        for split, scores in results.splits.items():
            row = _row(scores, [results], split, [results.run], seeds=1)
            stress = {test: StressRow(**vars(result)) for test, result in scores.stress.items()}
            splits[split] = {name: dataclasses.replace(row, stress=stress)}
        return cls(results.data.generated, splits)

    def to_json(self) -> dict[str, Any]:
        splits = {
            split: {name: row.to_json() for name, row in rows.items()}
            for split, rows in self.splits.items()
        }
        return {"generated": self.generated, "splits": splits}


def compare(
    runs: Mapping[str, Sequence[Sequence[epath.Path]]],
    others: Mapping[str, Mapping[str, Runs]] | None = None,
) -> Comparison:
    """Summarises run folders given by row name, fold and seed. Rows are paired with the first.

    `others` are more rows: answers that no run folder holds, by row name, split and fold.
    Intervals resample recordings, each with all its folds and seeds.
    """
    generated, splits = False, defaultdict[str, dict[str, Row]](dict)
    pools = defaultdict[str, dict[str, Pooled]](dict)
    first_stressed = defaultdict[str, _FirstStressed](dict)

    def add(split: str, name: str, pooled: Pooled, row: Row) -> None:
        pools[split][name] = pooled
        difference = pooled.difference_from(next(iter(pools[split].values())))
        splits[split][name] = dataclasses.replace(row, difference=difference)

    for name, folds in runs.items():
        folders = [folder for seeds in folds for folder in seeds]
        results = list(map(Results.read, folders))
        generated |= any(of_run.data.generated for of_run in results)
        for split in results[0].splits:
            if not all(split in of_run.splits for of_run in results):
                continue
            answers, seeds = [read_answers(folder, split) for folder in folders], len(folds[0])
            pooled, parts = Pooled.of(answers), [of_run.splits[split] for of_run in results]
            row = _row(pooled.scores(), results, split, list(map(str, folders)), seeds)
            stress = _stress_rows(answers, parts, seeds, first_stressed[split])
            add(split, name, pooled, dataclasses.replace(row, stress=stress))
    for name, by_split in (others or {}).items():
        for split, by_fold in by_split.items():
            pooled = Pooled.of(by_fold)
            add(split, name, pooled, _row_without_a_run(pooled))
    leads = {split: lead for split, rows in splits.items() if (lead := _lead(rows, pools[split]))}
    return Comparison(generated, dict(splits), leads)


def _lead(rows: Mapping[str, Row], pools: Mapping[str, Pooled]) -> Lead | None:
    if len(rows) < 2:
        return None
    best, second, *_ = sorted(rows, key=lambda name: -rows[name][LEAD_METRIC])
    # In the table's order: the other way round, the resampling would give slightly other bounds.
    earlier, later = (name for name in rows if name in (best, second))
    if (difference := pools[later].difference_from(pools[earlier])) is None:
        return None
    return Lead(best, second, difference if best == later else _negated(difference))


def _negated(scores: Scores) -> Scores:
    return Scores(
        {name: 0 - mean for name, mean in scores.means.items()},
        {name: [0 - high, 0 - low] for name, (low, high) in scores.intervals.items()},
    )


def _row_without_a_run(pooled: Pooled) -> Row:
    return Row(
        **vars(pooled.scores()),
        model="",
        n=len(pooled.ids),
        by_seed=[],
        training_seconds=0,
        seconds_per_query=0,
        runs=[],
    )


def _stress_rows(
    answers: Runs, parts: Sequence[SplitResult], seeds: int, first: _FirstStressed
) -> dict[str, StressRow]:
    """For the tests that every one of the runs took. The first row with a test enters `first`."""
    rows = {}
    for test in parts[0].stress:
        if not all(test in part.stress for part in parts):
            continue
        stressed, effect = Pooled.under_stress(answers, test)
        first_stressed, first_effect = first.setdefault(test, (stressed, effect))
        rows[test] = StressRow(
            **vars(stressed.scores()),
            n=len(stressed.ids) // seeds,
            changed=sum(part.stress[test].changed for part in parts) // seeds,
            effect=effect.scores(),
            difference=stressed.difference_from(first_stressed),
            effect_difference=effect.difference_from(first_effect),
        )
    return rows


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
    commonest = [part.commonest_answer for part in parts if part.commonest_answer]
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
        commonest_answer=max(commonest, key=lambda answer: answer.share, default=None),
    )


def _mean(values: Sequence[float], digits: int = 4) -> float:
    return round(float(np.mean(values)), digits)

"""The metrics of one or several runs, query by query, so that two sets of answers can be paired."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
from jaxtyping import Float

from tlrr_jax.evaluation import metrics
from tlrr_jax.evaluation.intervals import bootstrap
from tlrr_jax.run.results import AnsweredQuery, Scores, StressResult

Runs = Sequence[Sequence[AnsweredQuery]]


@dataclasses.dataclass(frozen=True)
class Pooled:
    """The queries of several runs, weighted so that every run counts the same."""

    ids: list[str]
    recordings: list[str]
    weights: Float[np.ndarray, " queries"]
    values: metrics.PerQuery
    is_difference: bool = False

    @classmethod
    def of(cls, runs: Runs) -> Self:
        return cls._weighted([(answer, 1 / len(run)) for run in runs for answer in run])

    @classmethod
    def under_stress(cls, runs: Runs, test: str) -> tuple[Self, Self]:
        """The metrics under a stress test, and their difference from the same queries' own."""
        tested = [(a, 1 / len(run)) for run in runs for a in run if test in a.stress]
        stressed = cls._weighted([(answer.stress[test], weight) for answer, weight in tested])
        return stressed, stressed - cls._weighted(tested)

    @classmethod
    def _weighted(cls, pairs: Sequence[tuple[AnsweredQuery, float]]) -> Self:
        answers = [answer for answer, _ in pairs]
        return cls(
            [answer.query.id for answer in answers],
            [answer.query.recording for answer in answers],
            np.array([weight for _, weight in pairs]),
            metrics.of_answers(answers),
        )

    def __sub__(self, other: Self) -> Self:
        values = {name: value - other.values[name] for name, value in self.values.items()}
        return dataclasses.replace(self, values=values, is_difference=True)

    def scores(self) -> Scores:
        means = {
            name: round(float(np.average(value, weights=self.weights)), 4)
            for name, value in self.values.items()
        }
        intervals = bootstrap(self.values, self.recordings, self.weights, paired=self.is_difference)
        return Scores(means, intervals)

    def difference_from(self, other: Self) -> Scores | None:
        """None unless `other` is another row on the same queries, with any number of seeds."""
        ours, theirs = self._by_query(), other._by_query()
        if other is self or ours.ids != theirs.ids or not np.allclose(ours.weights, theirs.weights):
            return None
        return (ours - theirs).scores()

    def _by_query(self) -> Self:
        """Each query once, with its mean over the runs. The weights average 1."""
        ids, first, groups = np.unique(self.ids, return_index=True, return_inverse=True)
        weights = np.bincount(groups, self.weights)
        values = {
            # Rounded, so that two rows that agree on a query differ there by exactly 0.
            name: (np.bincount(groups, self.weights * value) / weights).round(9)
            for name, value in self.values.items()
        }
        recordings = [self.recordings[k] for k in first]
        return type(self)(
            ids.tolist(), recordings, weights / weights.mean(), values, self.is_difference
        )


def stress_result(answers: Sequence[AnsweredQuery], test: str) -> StressResult:
    stressed, effect = Pooled.under_stress([answers], test)
    scores = stressed.scores()
    changed = sum(a.stress[test].query != a.query for a in answers if test in a.stress)
    return StressResult(
        scores.means, scores.intervals, n=len(stressed.ids), changed=changed, effect=effect.scores()
    )

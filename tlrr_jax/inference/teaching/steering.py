"""Learning from a few examples with no training: they turn the direction that a sentence looks in.

An example is worth what sets it apart from the footage searched, so that footage is whitened first.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.inference import presence
from tlrr_jax.inference.events import BURST_SECONDS
from tlrr_jax.records import Rows
from tlrr_jax.run.calibration import sigmoid

SCENERY_ROWS = 2048  # So many pooled rows of the footage are enough to whiten by.
_RIDGE = 1.0  # In units of the mean variance. It keeps rare directions from being blown up.
# Rows that are this close to an example, beyond what all rows share, show the same thing.
_SAME_THING, _MOST_SAME = 0.6, 0.9
# The examples' weight against a sentence that describes them, and its growth for each e-fold more.
_WEIGHT, _WEIGHT_GROWTH = 0.3, 0.12
_LEAST_TRUST = 0.1  # In a sentence that says nothing about its examples, such as a pet's name.
_REJECTION = 0.5  # The share of one rejected moment's match that it, and its like, lose.
_EVEN_SPREADS = (
    1.0  # Over the background sentences, where a sentence may or may not describe a row.
)

Vector = Float[np.ndarray, " width"]
Whiten = Callable[[Float[np.ndarray, "vectors width"]], Float[np.ndarray, "vectors width"]]


class Lesson(NamedTuple):
    """What an example shows."""

    inside: Vector  # Its mean unit row,
    around: Vector  # and that of the footage around it. Zero for a still or a whole clip.
    seconds: float  # Zero for a still.
    correct: bool = True
    weight: float = 1.0  # Less if it is of another sentence, that only resembles this one.
    recording: str = ""  # It teaches nothing about this recording.


class Steered(NamedTuple):
    within: Vector  # Tells a video's rows apart.
    level: Vector  # These two compare videos; see `Sentences`.
    specific: Vector
    usual_seconds: float | None  # None if no example is a right one.


class Scenery:
    """What the searched footage is like, from a sample of its rows."""

    def __init__(self, rows: Rows, background: presence.Background) -> None:
        self._rows, self._background = rows, background

    def steer(self, directions: Float[np.ndarray, "3 width"], lessons: Sequence[Lesson]) -> Steered:
        """`directions` are a sentence's own, in the order of `Steered`; zero if there is none."""
        right = [lesson for lesson in lessons if lesson.correct]
        wrong = [lesson for lesson in lessons if not lesson.correct]
        whiten, seconds = self._whitening(right), None
        if right:
            inside, around, lengths, _, weights, _ = map(np.array, zip(*right, strict=True))
            look, count = weights @ inside / weights.sum(), weights.sum()
            contrast = look - weights @ around / count
            pull = unit_length(whiten(np.stack([contrast, look, look])))
            weight = _WEIGHT * min(count, 1) + _WEIGHT_GROWTH * math.log(max(count, 1))
            trust = 1 - weights.max() * (1 - self._trust(directions[2], look, look - contrast))
            directions = unit_length(trust * directions + weight * pull)
            # The usual length counts as one more example.
            timed = weights * (lengths > 0)
            logs = np.log(np.where(lengths > 0, lengths, 1))
            seconds = math.exp((timed @ logs + math.log(BURST_SECONDS)) / (timed.sum() + 1))
        if wrong:
            directions = _rejecting(directions, wrong, right, whiten)
        within, level, specific = directions.astype(np.float32)
        return Steered(within, level, specific, seconds)

    def _trust(self, sentence: Vector, *views: Vector) -> float:
        """How likely the sentence is to describe its examples, or else what is around them."""
        shown = unit_length(np.stack([view for view in views if view.any()] or views))
        others = shown @ self._background.directions.T
        spreads = (shown @ sentence - others.mean(axis=1)) / (others.std(axis=1) + 1e-6)
        chance = float(sigmoid(presence.SLOPE * (spreads.max() - _EVEN_SPREADS)))
        return _LEAST_TRUST + (1 - _LEAST_TRUST) * chance

    def _whitening(self, right: Sequence[Lesson]) -> Whiten:
        """Leaves out rows like the examples: an event is no less itself for being common."""
        rows = self._rows
        if right:
            centre = rows.mean(axis=0)
            examples = unit_length(np.stack([lesson.inside for lesson in right]) - centre)
            closeness = (unit_length(rows - centre) @ examples.T).max(axis=1)
            rows = rows[closeness <= max(_SAME_THING, np.quantile(closeness, 1 - _MOST_SAME))]
        width = rows.shape[1]
        moments = rows.T @ rows / len(rows) + np.eye(width, dtype=np.float32) * (_RIDGE / width)
        return lambda vectors: np.linalg.solve(moments, vectors.T.astype(np.float32)).T


def _rejecting(
    directions: Float[np.ndarray, "3 width"],
    wrong: Sequence[Lesson],
    right: Sequence[Lesson],
    whiten: Whiten,
) -> Float[np.ndarray, "3 width"]:
    """The least change that lowers the wrong moments' match, and holds that of the right ones."""
    moments = unit_length(np.stack([lesson.inside for lesson in (*wrong, *right)]))
    excess = np.maximum(moments @ directions.T, 0)
    excess[len(wrong) :] = 0
    whitened = whiten(moments)
    kernel = whitened @ moments.T
    slack = (1 / _REJECTION - 1) / np.array([lesson.weight for lesson in (*wrong, *right)])
    shares = np.linalg.solve(kernel + np.diag(slack * kernel.diagonal() + 1e-6), excess)
    return directions - shares.T @ whitened

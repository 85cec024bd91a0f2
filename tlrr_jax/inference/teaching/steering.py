"""Learning from a few examples with no training: they turn the direction that a sentence looks in.

An example is worth what sets it apart from the footage searched, so that footage is whitened first.
"""

import math
from collections.abc import Sequence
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
_WEIGHT, _WEIGHT_GROWTH = 0.2, 0.15
# To compare videos, only this share of an example's surroundings is taken from it: an event often
# recurs in the same kind of place.
_SCENE = 0.5
_LEAST_TRUST = 0.05  # In a sentence that says nothing about its examples, such as a pet's name.
_NAME_WEIGHT = 0.5  # What the examples of such a sentence gain, so that they drown its noise.
_EVEN_SPREADS = 2.0  # A sentence that stands out so far has even odds of describing its examples.

Vector = Float[np.ndarray, " width"]


class Lesson(NamedTuple):
    """What an example shows."""

    inside: Vector  # Its mean unit row,
    around: Vector  # and that of the footage around it. Zero for a still or a whole clip.
    seconds: float  # Zero for a still.
    weight: float = 1.0  # Less if it is of another sentence, that only resembles this one.
    recording: str = ""  # It teaches nothing about this recording.


class Steered(NamedTuple):
    within: Vector  # Tells a video's rows apart.
    level: Vector  # These two compare videos; see `Sentences`.
    specific: Vector
    usual_seconds: float | None  # None if there was no example.


def steer(
    directions: Float[np.ndarray, "3 width"],
    lessons: Sequence[Lesson],
    scenery: Rows,
    background: presence.Background,
) -> Steered:
    """Adds the examples' whitened mean to each direction.

    Args:
        directions: a sentence's own, in the order of `Steered`. Zero if there is no sentence.
        scenery: unit rows from all over the footage that is searched.
    """
    seconds = None
    if lessons:
        inside, around, lengths, weights, _ = map(np.array, zip(*lessons, strict=True))
        count = weights.sum()
        look, scene = weights @ inside / count, weights @ around / count
        apart = (look - np.outer([1, _SCENE, _SCENE], scene)).astype(np.float32)
        pull = unit_length(np.linalg.solve(_second_moments(scenery, inside), apart.T).T)
        weight = _WEIGHT * min(count, 1) + _WEIGHT_GROWTH * math.log(max(count, 1))
        doubt = 1 - _trust(directions[2], np.stack([look, scene]), scenery, background)
        doubt *= weights.max()
        weight += _NAME_WEIGHT * doubt**3
        directions = unit_length((1 - doubt) * directions + weight * pull)
        # The usual length counts as one more example.
        timed, logs = weights * (lengths > 0), np.log(np.where(lengths > 0, lengths, 1))
        seconds = math.exp((timed @ logs + math.log(BURST_SECONDS)) / (timed.sum() + 1))
    within, level, specific = directions.astype(np.float32)
    return Steered(within, level, specific, seconds)


def _trust(sentence: Vector, views: Rows, scenery: Rows, background: presence.Background) -> float:
    """How likely the sentence is to describe one of the views: the examples, or their scene.

    It must fit a view better than other sentences do, and better than it fits other footage.
    """
    views = unit_length(views)
    rivals = views @ background.directions.T, scenery @ sentence
    spreads = [(views @ sentence - r.mean(axis=-1)) / (r.std(axis=-1) + 1e-6) for r in rivals]
    best = np.mean(spreads, axis=0).max(where=views.any(axis=1), initial=0)
    chance = float(sigmoid(presence.SLOPE * (best - _EVEN_SPREADS)))
    return _LEAST_TRUST + (1 - _LEAST_TRUST) * chance


def _second_moments(scenery: Rows, examples: Rows) -> Float[np.ndarray, "width width"]:
    """Leaves out rows like the examples: an event is no less itself for being common."""
    centre, width = scenery.mean(axis=0), scenery.shape[1]
    closeness = (unit_length(scenery - centre) @ unit_length(examples - centre).T).max(axis=1)
    rows = scenery[closeness <= max(_SAME_THING, np.quantile(closeness, 1 - _MOST_SAME))]
    mean = rows.mean(axis=0)
    # Among few rows, each would count as a common sight, and cancel its like in the examples.
    scatter = (rows - mean).T @ (rows - mean) / max(len(rows), width)
    return np.outer(mean, mean) + scatter + np.eye(width, dtype=np.float32) * (_RIDGE / width)

"""Scans a video for an event at every time scale, to pick the stretches that a model reads.

Time and memory are linear in the video's length. Spans are in rows.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from tlrr_jax.inference.footage import Footage
from tlrr_jax.run import stretches
from tlrr_jax.run.stretches import Scale

# No background matches better than this, plus a multiple of its noise. If most of a video does,
# the event fills most of it, and must not be taken for the background.
_HIGHEST_BACKGROUND, _BACKGROUND_NOISE = 3.5, 1.5
# Nor is a clear and steady match the background if, in a lull, it falls to a share of itself.
CLEAR_LEVEL, _STEADY, _LULL_ROWS, _LULL_SHARE = 3.0, 1.1, 10, 0.25
_STILL = 0.1  # The median step over the mean one, below which pictures stand still.
_OUTLYING = 3.0  # Rows so many spreads over the median are no part of the background.
_NOISE_ROWS = 1.0  # A mean over this many rows is half noise.
# A match that goes on beside a span counts against it: it is part of something longer.
_FLANK = 0.3
_LENGTH_BONUS = 0.09  # Per e-fold of length. It makes up for the luckier peaks of many short spans.
SHARPNESS = 20.0  # Logits between the best span and the background.
PLACES = 5  # At most this many places share in the first answers. Each gives one or two stretches.
_LEAST_WEIGHT = 0.02  # What is less likely is read only if many answers are asked for.
_RESOLUTION = 64  # A stretch can show spans down to this part of its length.


class Stretch(NamedTuple):
    first: int
    stop: int
    weight: float  # The chance that the answer is to be read from this one.
    is_spare: bool = False  # Read only to fill a long list of answers.


class Matches:
    """How well each row of a video, and each span of a ladder, matches one event.

    Args:
        match: a value a row, in units of the spread that a random direction would have.
        level: the same, along a direction whose height means as much for any encoder.
        longest: the most rows that a span may have.
    """

    def __init__(
        self,
        match: Float[np.ndarray, " rows"],
        level: Float[np.ndarray, " rows"] | None,
        longest: float,
    ) -> None:
        self.match, self.level = match.astype(np.float64), level
        self.excess = self.match - np.median(self.match)  # Over the background.
        quiet = self.match[self.excess <= _OUTLYING * _robust_spread(self.match)]
        self.spread = _robust_spread(quiet)  # Of the background, so long events do not widen it.
        steps = abs(np.diff(self.match)) if len(match) > 1 else np.zeros(1)
        # Between still pictures, the few large steps are cuts and not noise.
        is_still = np.median(steps) < _STILL * steps.mean()
        self.noise = float(np.median(steps) if is_still else steps.mean()) + 1e-3
        if level is not None:
            self.excess += max(np.median(level) - self._highest_background(level), 0)
        self.spans = _ladder(len(match), max(int(min(longest, len(match))), 1))
        first, stop = self.spans.T
        self.lengths = stop - first
        sums, width = np.r_[0, np.cumsum(self.excess)], np.maximum(self.lengths // 2, 2)
        self.inside = (sums[stop] - sums[first]) / self.lengths
        before = sums[first] - sums[np.maximum(first - width, 0)]
        after = sums[np.minimum(stop + width, len(match))] - sums[stop]
        self.flank = np.maximum(before, after) / width  # The higher of the means on its two sides.

    def _highest_background(self, level: Float[np.ndarray, " rows"]) -> float:
        highest, usual = _HIGHEST_BACKGROUND + _BACKGROUND_NOISE * self.noise, np.median(level)
        if usual <= CLEAR_LEVEL or len(level) <= _LULL_ROWS:
            return highest
        pooled = np.convolve(level, np.ones(_LULL_ROWS), "same") / _LULL_ROWS
        high = level[pooled > _LULL_SHARE * 2 * usual]
        is_steady = len(high) > 1 and high.std() < min(self.noise, _LULL_SHARE * usual) * _STEADY
        lull = max(pooled.min(), 0)
        return lull + self.noise if is_steady and lull < _LULL_SHARE * usual else highest

    def heights(self, noise_rows: float) -> Float[np.ndarray, " spans"]:
        """Each span's mean excess, shrunk where it rests on few rows."""
        return self.inside * np.sqrt(self.lengths / (self.lengths + noise_rows))


def _robust_spread(values: Float[np.ndarray, " rows"]) -> float:
    """The median absolute deviation, scaled to equal a Gaussian's standard deviation."""
    return 1.48 * float(np.median(abs(values - np.median(values))))


def choose_stretches(
    footage: Footage, matches: Matches, scale: Scale, places: int
) -> list[Stretch]:
    """Stretches around the likeliest spans. Their weights add up to one, or a little less."""
    heights = matches.heights(_NOISE_ROWS)
    # In units of the best height, so that neither the encoder nor the length sets the scale.
    scores = (heights - _FLANK * matches.flank) / max(heights.max(), 1e-3)
    logits = SHARPNESS * (scores + _LENGTH_BONUS * np.log(matches.lengths))
    chances = np.exp(np.maximum(logits - logits.max(), -500))
    chances /= chances.sum()
    starts, stops = matches.spans.T
    chosen: dict[tuple[int, int], Stretch] = {}
    for place in range(max(places, PLACES)):
        is_spare = place >= PLACES or chances.sum() < _LEAST_WEIGHT
        if not chances.any() or (is_spare and places <= PLACES):
            break
        best = chances.argmax()
        first, stop = matches.spans[best].tolist()
        size = stretches.stretch_rows(stop - first, footage.rate, scale, len(footage))
        low = min(max((first + stop - size) // 2, 0), len(footage) - size)
        shown = (starts >= low) & (stops <= low + size) & (matches.lengths * _RESOLUTION >= size)
        shown[best] = True
        weight = float(chances[shown].sum())
        chances[shown] = 0
        parts = [((low, low + size), weight)]
        if scene := stretches.scene_around(first, stop, footage.cuts, footage.rate, size):
            share = stretches.SCENE_SHARE
            parts = [(scene, share * weight), ((low, low + size), (1 - share) * weight)]
        for rows, part in parts:
            earlier = chosen.get(rows, Stretch(*rows, 0, is_spare))
            if earlier.is_spare == is_spare:  # Spare places must not change the first answers.
                chosen[rows] = earlier._replace(weight=earlier.weight + part)
    return list(chosen.values())


@functools.lru_cache(8)
def _ladder(count: int, longest: int) -> Int[np.ndarray, "spans 2"]:
    """Spans of three lengths an octave, a sixth of their length apart: about 12 for each row."""
    lengths = np.geomspace(1, longest, int(3 * math.log2(longest)) + 2).round().astype(int)
    spans = []
    for length in np.unique(lengths):
        starts = np.unique(np.r_[0 : count - length + 1 : max(length // 6, 1), count - length])
        spans.append(np.stack([starts, starts + length], axis=1))
    return np.concatenate(spans)

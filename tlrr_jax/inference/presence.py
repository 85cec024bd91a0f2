"""Does a video show a sentence at all, and which of many videos shows it best?

A match is measured against what background sentences get from the same footage. The unit is the
*spread*: how much their cosines with one row differ. So one set of constants serves every encoder,
and a video's figures do not depend on what is searched beside it.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.inference.footage import Footage
from tlrr_jax.records import Rows

PART_SECONDS = 150.0  # A longer video is judged in parts that overlap by half.
JUDGED_PARTS = 4  # For each sentence, only the likeliest parts are judged in full.
_POOL_SECONDS = (1.0, 8.0, 24.0)  # A glimpse, an action, a scene. Pooling cancels the rows' noise.
_RIDGE = 0.5  # The penalty when a sentence's vector is pieced together as a weighted sum of rows.
# The weight of that piecing together, against the best pooled rows. Things that are shown apart
# tell videos apart, but prove less.
_PIECED_IN_RANK, _PIECED_IN_PRESENCE = 0.6, 0.3
# More footage has luckier matches. These spreads are taken off for each e-fold of distinct views in
# a part, and of parts that do not match.
_VARIETY, LUCK = 0.3, 0.6
SLOPE, _EVEN_ODDS = 1.7, 1.5  # Logits a spread, and the spreads at which the logit is 0.
_TAIL = 0.4  # Where the background's matches have a long upper tail, a high match means less.

_BAR = -0.05  # The logit at which an event is found, when one part was searched.
_BAR_GROWTH = 0.2  # It rises by this for each e-fold of footage,
_SHORTEST_SECONDS = 30.0  # counting a shorter clip as one scene of this length,
_UNUSUAL = 1.5  # and in a library, by this for each deviation by which a sentence is unusual.
_HIGHEST_BAR = 3.5  # A presence of 97% is enough in any footage.
_RIVAL = 0.4  # Below this share of the search's best logit lie the event's look-alikes.
_NEAREST = 8  # A sentence is usual if it is close to this many background sentences,
_EVERYDAY = 0.5  # by this many deviations more than they are to each other.

Vectors = Float[np.ndarray, "sentences width"]


class Background:
    def __init__(self, vectors: Vectors) -> None:
        self._mean = vectors.mean(axis=0)
        self.directions = self.specific(vectors)
        self._topics = unit_length(vectors - self._mean)
        closeness = (vectors - self._mean) @ self._topics.T
        np.fill_diagonal(closeness, -1)
        self._usual, self._deviation = _nearest(closeness).mean(), _nearest(closeness).std() + 1e-6

    def specific(self, vectors: Vectors) -> Vectors:
        """Shrinks what all sentences share, by as much as they share it."""
        return unit_length(vectors - np.outer(vectors @ self._mean, self._mean))

    def unusualness(self, vectors: Vectors) -> Float[np.ndarray, " sentences"]:
        """0 for an everyday sight; 1 or 2 for jargon, or for words too vague to picture."""
        closeness = _nearest((vectors - self._mean) @ self._topics.T)
        return np.maximum(_EVERYDAY - (closeness - self._usual) / self._deviation, 0)


class Evidence(NamedTuple):
    """One video against one sentence."""

    rank: float  # Compares videos for the sentence, in units of a cosine.
    logit: float  # Of the chance that the event is there.
    spread: float
    logit_at: Callable[[float, float], float]  # The same for a span, given in seconds.


class _Part:
    def __init__(self, rows: Rows, rate: float, background: Background) -> None:
        self.rows, gram = rows, rows @ rows.T
        # For each time scale, weights that add rows up to unit vectors.
        self._pools = [
            inside
            / np.sqrt(np.maximum(((inside @ gram) * inside).sum(axis=1, keepdims=True), 1e-12))
            for inside in (_members(len(rows), round(seconds * rate)) for seconds in _POOL_SECONDS)
        ]
        self._inverse = np.linalg.inv(gram + _RIDGE * np.eye(len(rows), dtype="f4"))
        # The ridge regression's degrees of freedom count the distinct pictures.
        self._views = max(len(rows) - _RIDGE * np.trace(self._inverse), 1)
        cosines = rows @ background.directions.T
        [matches] = self._match(cosines, _PIECED_IN_PRESENCE)
        skewness = np.mean(((matches - matches.mean()) / max(matches.std(), 1e-6)) ** 3)
        self._spread = max(float(cosines.std(axis=1).mean()), 1e-6)
        self._even = float(matches.mean() + self._spread * (_EVEN_ODDS + _TAIL * skewness))

    def __call__(self, directions: Vectors) -> Float[np.ndarray, "3 sentences"]:
        """The rank, the logit and the spread."""
        ranks, matches = self._match(self.rows @ directions.T, _PIECED_IN_RANK, _PIECED_IN_PRESENCE)
        ranks = ranks - _VARIETY * self._spread * math.log(self._views)
        logits = SLOPE * (matches - self._even) / self._spread
        return np.stack([ranks, logits, np.full(len(directions), self._spread)])

    def _match(
        self, cosines: Float[np.ndarray, "rows sentences"], *pieced: float
    ) -> list[Float[np.ndarray, " sentences"]]:
        """Mixes of the best pooled cosine and of how much a regression on the rows explains.

        The regression rewards rows that show different parts of the sentence, and counts a
        repeated picture once.
        """
        pooled = np.mean([(pool @ cosines).max(axis=0) for pool in self._pools], axis=0)
        shown = np.maximum(cosines, 0)
        explained = np.sqrt(np.maximum(((self._inverse @ shown) * shown).sum(axis=0), 0))
        return [pooled + share * (explained - pooled) for share in pieced]


class Judge:
    """Works a part of the video out when a sentence first needs it, and keeps that."""

    def __init__(self, footage: Footage, background: Background) -> None:
        rows, rate = footage.rows, footage.rate
        if (merged := round(rate)) > 1:  # The constants are for about a row a second.
            rows = unit_length(np.add.reduceat(rows, np.arange(0, len(rows), merged)))
            rate /= merged
        starts, length = _half_overlapping(len(rows), PART_SECONDS * rate)
        self._rows, self._rate, self._members = rows, rate, starts[:, None] + np.arange(length)
        self._seconds = np.stack([starts, starts + length], axis=1) / rate
        self._part = functools.cache(
            lambda k: _Part(rows[starts[k] : starts[k] + length], rate, background)
        )

    def __call__(self, directions: Vectors) -> list[Evidence]:
        """`directions` are from `Background.specific`."""
        glances = self._glances(directions)
        chosen = np.argsort(-glances, axis=1, kind="stable")[:, :JUDGED_PARTS]
        figures = np.full((3, *glances.shape), np.nan)
        for part in np.unique(chosen).tolist():
            asking = (chosen == part).any(axis=1)
            figures[:, asking, part] = self._part(part)(directions[asking])
        ranks, logits, spreads = figures[0], figures[1], np.nanmean(figures[2], axis=1)
        ranks = _soft_max(_filled(ranks, glances), LUCK * spreads[:, None])
        overall = _soft_max(_filled(logits, SLOPE * glances / spreads[:, None]), LUCK * SLOPE)
        return [
            Evidence(rank, logit, spread, functools.partial(self._logit_at, *of_sentence))
            for rank, logit, spread, *of_sentence in zip(
                ranks.tolist(), overall.tolist(), spreads.tolist(), directions, logits, strict=True
            )
        ]

    def _glances(self, directions: Vectors) -> Float[np.ndarray, "sentences parts"]:
        """A quick guess at each part's match: its best row and its best run of rows."""
        if len(self._members) <= JUDGED_PARTS:
            return np.zeros((len(directions), len(self._members)))
        cosines = directions @ self._rows.T
        run = max(round(_POOL_SECONDS[1] * self._rate), 1)
        sums = np.cumsum(np.pad(cosines, ((0, 0), (run - run // 2, run // 2)), "edge"), axis=1)
        means = (sums[:, run:] - sums[:, :-run]) / run
        return (cosines[:, self._members].max(axis=2) + means[:, self._members].max(axis=2)) / 2

    def _logit_at(
        self,
        direction: Float[np.ndarray, " width"],
        logits: Float[np.ndarray, " parts"],
        start: float,
        end: float,
    ) -> float:
        """The highest logit of the parts that hold the middle of these seconds."""
        middle = min((start + end) / 2, self._seconds[-1, 1])
        holding = (self._seconds[:, 0] <= middle) & (middle <= self._seconds[:, 1])
        for part in np.flatnonzero(holding & np.isnan(logits)).tolist():
            logits[part] = self._part(part)(direction[None])[1, 0]
        return float(logits[holding].max())


def least_logit(
    seconds: float,
    videos: int,
    unusualness: float,
    calibrated: tuple[float, float] | None = None,
) -> float:
    """The logit at which an event counts as found, in a search of so much footage.

    Args:
        calibrated: a run's own bar, and the length of the videos that it holds for.
    """
    bar, usual_seconds = calibrated or (_BAR, PART_SECONDS)
    bar += _BAR_GROWTH * math.log(
        max(seconds, _SHORTEST_SECONDS) / max(usual_seconds, _SHORTEST_SECONDS)
    )
    # People ask one video for what is in it. In many, an unusual sentence finds mostly look-alikes.
    bar += _UNUSUAL * (1 - 1 / videos) * unusualness
    return min(bar, _HIGHEST_BAR)


def look_alike_logit(best: float) -> float:
    """Below this lie the look-alikes of an event whose highest logit in a search is `best`."""
    return min(_RIVAL * best, best)


def _nearest(
    closeness: Float[np.ndarray, "sentences background"],
) -> Float[np.ndarray, " sentences"]:
    return np.partition(closeness, -_NEAREST, axis=1)[:, -_NEAREST:].mean(axis=1)


def _half_overlapping(count: int, rows: float) -> tuple[np.ndarray, int]:
    """The starts of windows of about so many rows that cover `count`, and their length."""
    length = min(max(round(rows), 1), count)
    steps = math.ceil((count - length) / max(length / 2, 1))
    return np.linspace(0, count - length, steps + 1).round().astype(int), length


@functools.lru_cache(256)
def _members(count: int, rows: int) -> Float[np.ndarray, "windows count"]:
    """1 where a row lies in one of those windows."""
    starts, length = _half_overlapping(count, rows)
    places = np.arange(count) - starts[:, None]
    return ((places >= 0) & (places < length)).astype(np.float32)


def _filled(
    values: Float[np.ndarray, "sentences parts"], glances: Float[np.ndarray, "sentences parts"]
) -> Float[np.ndarray, "sentences parts"]:
    """A part that was not judged is taken to lie as far from its glance as those that were."""
    offsets = np.nanmean(values - glances, axis=1, keepdims=True)
    return np.where(np.isnan(values), glances + offsets, values)


def _soft_max(
    values: Float[np.ndarray, "sentences parts"], luck: float | Float[np.ndarray, "sentences 1"]
) -> Float[np.ndarray, " sentences"]:
    """The parts' value if all agree; if one stands out, its value less `luck * log(parts)`."""
    best = values.max(axis=1, keepdims=True)
    return (best + luck * np.log(np.exp((values - best) / luck).mean(axis=1, keepdims=True)))[:, 0]

"""Every occurrence of an event in one video, read straight from the scan. Spans are in rows.

A steady match is one event at any length. A ragged one is cut into bursts of a usual length.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from tlrr_jax.inference.footage import Footage
from tlrr_jax.inference.scan import CLEAR_LEVEL, SHARPNESS, Matches
from tlrr_jax.run.calibration import sigmoid

BURST_SECONDS = 5.3  # The usual length, where no labels say otherwise.
_BURST, _BURST_GROWTH = 1.1, 0.3  # The weight and the tilt of a Cauchy prior on the log length.
_NOISE_ROWS = 2.0  # Higher than the scan's, because here every lucky row would be an event.
# A span is solid if its match, less a multiple of its own ups and downs, stands over both flanks by
# this many standard errors. Each one more earns it a bonus, which soon outweighs the prior.
_RAGGED, _SOLID_FROM, _SOLID_BONUS = 1.2, 9.0, 0.25
_KEPT_PRIOR = 0.6  # How much of the length prior stays in an event's strength.
_JOIN = 0.7  # Two strong events are one if the match between them stays at this share of theirs.
_LOWEST_HEIGHT = 0.05  # Below this share of the best span's height, a span is no candidate.
LEAST_STRENGTH = 0.5  # Of an event that is reported by default.
# An event's chance to reach IoU 0.5 rises with its strength, up to one of these limits.
_STRENGTH_SLOPE, _RAGGED_CHANCE, SOLID_CHANCE = 4.0, 0.45, 0.9
# A plain event is this solid, matches clearly, is nearly the highest, and has low flanks.
_PLAIN_SOLIDITY, _PLAIN_HEIGHT, _PLAIN_FLANK = 12.0, 0.7, 0.4
_EVEN_LEVEL = 4.0  # The level at which a plain event has even odds of showing the sentence.
# Seconds of match are too few to be solid by their rows. They earn this solidity if they stand
# alone: so many spreads over enough rows of a background that only flickers, with low flanks.
_ALONE_SOLIDITY, _ALONE_SPREADS, _ALONE_ROWS, _ALONE_FLANK = 8.0, 3.6, 120, 0.25
# An event fills a long video if its match only flickers, and no span is more solid than by luck.
_FILLED_ROWS, _LUCKY_SOLIDITY = 90, 6.0
_FLICKER = 0.7, 1.05  # A match's spread over its mean step. Independent rows give 0.89.


class Event(NamedTuple):
    first: int
    stop: int
    strength: float  # About 1 for the video's best.
    chance: float  # To reach IoU 0.5, if the event is in the video.


def every_event(footage: Footage, matches: Matches, usual_seconds: float) -> list[Event]:
    """Events that neither overlap nor touch, in order of time."""
    heights, _, solidity = _measure(matches)
    if _is_filled(matches, solidity):
        return [Event(0, len(footage), 1, SOLID_CHANCE)]
    longer = np.log(matches.lengths / footage.rate / usual_seconds)
    prior = _BURST_GROWTH * longer - _BURST * np.log1p(longer**2)
    prior += _SOLID_BONUS * np.maximum(solidity - _SOLID_FROM, 0)
    # Being solid decides how far an event goes, and can cancel the prior. It proves no match.
    strengths = heights + _KEPT_PRIOR * np.minimum(prior, 0)
    limits = np.where(solidity > _SOLID_FROM, SOLID_CHANCE, _RAGGED_CHANCE)
    chances = limits * sigmoid(_STRENGTH_SLOPE * (strengths - LEAST_STRENGTH))
    allowed = heights >= min(_LOWEST_HEIGHT, heights.max())
    picked = _apart(footage, matches, solidity, heights + prior, allowed)

    events, excess = list[Event](), matches.excess
    for event in sorted(Event(*rows, float(strengths[k]), float(chances[k])) for k, rows in picked):
        last = events[-1] if events else None
        if last and min(last.strength, event.strength) > LEAST_STRENGTH:
            lower = min(excess[e.first : e.stop].mean() for e in (last, event))
            if excess[last.stop : event.first].mean() > _JOIN * lower:
                stronger = max(events.pop(), event, key=lambda e: e.strength)
                event = stronger._replace(first=last.first, stop=event.stop)
        events.append(event)
    return events


def plain_events(footage: Footage, matches: Matches) -> list[Event]:
    """Events too plain to need a model, whose priors could only spoil them.

    Their strengths are shares, which add up to one.
    """
    if matches.level is None or matches.level.max() <= CLEAR_LEVEL:
        return []
    heights, flanks, solidity = _measure(matches)
    sums = np.r_[0, np.cumsum(matches.level, dtype=np.float64)]
    levels = np.diff(sums[matches.spans])[:, 0] / matches.lengths
    if _is_filled(matches, solidity):
        return [Event(0, len(footage), 1, SOLID_CHANCE)]
    is_plain = (solidity > _PLAIN_SOLIDITY) & (levels > CLEAR_LEVEL) & (heights > _PLAIN_HEIGHT)
    is_plain &= flanks < _PLAIN_FLANK * heights
    picked = list(_apart(footage, matches, solidity, solidity, is_plain))
    odds = np.exp(SHARPNESS * heights[[k for k, _ in picked]])
    return [
        Event(*rows, float(share), SOLID_CHANCE * float(sigmoid(levels[k] - _EVEN_LEVEL)))
        for (k, rows), share in zip(picked, odds / max(odds.sum(), 1), strict=True)
    ]


def _measure(matches: Matches) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each span's height and flank, as shares of the best height, and how solid it is."""
    heights, excess, lengths = matches.heights(_NOISE_ROWS), matches.excess, matches.lengths
    # The covariance of neighbouring rows ignores flicker, but not a lasting dip.
    products, (first, stop) = np.r_[0, np.cumsum(excess[1:] * excess[:-1])], matches.spans.T
    covariance = (products[stop - 1] - products[first]) / np.maximum(lengths - 1, 1)
    unsteadiness = np.sqrt(np.maximum(covariance - matches.inside**2, 0))
    margin = matches.inside - _RAGGED * unsteadiness - matches.flank
    solidity = margin * np.sqrt(lengths) / matches.noise
    spread = matches.spread
    if len(excess) >= _ALONE_ROWS and _flickers(spread, matches):
        is_alone = (margin > _ALONE_SPREADS * spread) & (matches.flank < _ALONE_FLANK * margin)
        solidity += _ALONE_SOLIDITY * is_alone
    best = max(heights.max(), 1e-3)
    return heights / best, matches.flank / best, solidity


def _is_filled(matches: Matches, solidity: Float[np.ndarray, " spans"]) -> bool:
    if matches.level is None or not _FILLED_ROWS < len(matches.level) <= matches.lengths.max():
        return False
    is_steady = _flickers(matches.match.std(), matches) and solidity.max() < _LUCKY_SOLIDITY
    return bool(is_steady and np.median(matches.level) > CLEAR_LEVEL)


def _flickers(spread: float, matches: Matches) -> bool:
    return _FLICKER[0] < spread / matches.noise < _FLICKER[1]


def _apart(
    footage: Footage,
    matches: Matches,
    solidity: Float[np.ndarray, " spans"],
    merits: Float[np.ndarray, " spans"],
    allowed: Bool[np.ndarray, " spans"],
) -> Iterator[tuple[int, tuple[int, int]]]:
    """Again and again the best span that touches none before it: its index, and its exact rows."""
    order = np.flatnonzero(allowed)
    order = order[np.argsort(-merits[order], kind="stable")]
    taken = np.zeros(len(footage) + 1, bool)  # The edges between rows.
    for index, (first, stop) in zip(order.tolist(), matches.spans[order].tolist(), strict=True):
        if taken[first] or taken[stop] or taken[first:stop].any():
            continue
        if solidity[index] > _SOLID_FROM:
            first, stop = _refine(footage, matches.excess, taken, first, stop)
        taken[first : stop + 1] = True
        yield index, (first, stop)


def _refine(
    footage: Footage, excess: Float[np.ndarray, " rows"], taken: np.ndarray, first: int, stop: int
) -> tuple[int, int]:
    """The ladder is coarse, so this takes the nearby run of rows over half the span's height."""
    low, high, width = first, stop, (stop - first + 1) // 2
    while low > max(first - width, 0) and not taken[low - 1]:
        low -= 1
    while high < min(stop + width, len(footage)) and not taken[high + 1]:
        high += 1
    sums = np.r_[0, np.cumsum(excess[low:high] - excess[first:stop].mean() / 2)]
    last = 1 + int((sums[1:] - np.minimum.accumulate(sums[:-1])).argmax())
    return footage.snap(low + int(sums[:last].argmin()), low + last, low, high)

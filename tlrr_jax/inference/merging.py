"""Merges what a model found in several stretches of one video into that video's answers."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from tlrr_jax import spans
from tlrr_jax.inference.events import SOLID_CHANCE, Event
from tlrr_jax.inference.footage import Footage
from tlrr_jax.inference.predictor import RankedSpans, rank
from tlrr_jax.inference.scan import Stretch
from tlrr_jax.models.contract import Candidates
from tlrr_jax.run.calibration import CONFIDENT_IOU, logit

# Each stretch offers this many spans however few answers are asked for, so that the first answers
# are always the same.
_OFFERS = 12
_WINDOWS_PER_ANSWER = 4  # As many as can overlap at one place, and suppress each other's best.
# Rounding spans to milliseconds can lift an IoU this far over the NMS threshold that it equalled.
_ROUNDING = 0.005
_NEGLIGIBLE = 1e-6  # Of the likeliest span's chance.


class Located(NamedTuple):
    """A span in seconds, given that the event is in the video."""

    start: float
    end: float
    gain: float  # What it is ranked by within its video.
    hit_logit: float  # That it reaches IoU 0.5, before calibration.
    stretch: int  # Which one it was read in.


class _Offer(NamedTuple):
    rows: tuple[float, float]
    gain: float
    hit_logit: float
    stretch: int
    clip_rows: float  # The grid that its ends lie on; 0 if they are exact.


def merge_windows(
    footage: Footage,
    stretches: Sequence[Stretch],
    found: Candidates,
    nms: float,
    top: int,
    *,
    every: bool,
) -> list[Located]:
    """NMS within each window, then across them. Unless `every`, only the best windows count."""
    peaks = np.nan_to_num(np.asarray(found.scores).max(axis=1), nan=np.inf)
    best = np.argsort(-peaks, kind="stable")[: None if every else _WINDOWS_PER_ANSWER * top]
    windows = np.array([stretches[k][:2] for k in best]) / len(footage) * footage.duration
    kept = jax.tree.map(lambda array: array[best], found)
    ranked = rank(kept, np.diff(windows)[:, 0], nms, _offer_count(top, len(best), found))
    seconds = np.minimum((ranked.spans + windows[:, :1, None]).round(3), footage.duration)
    seconds = ranked.spans if len(stretches) == 1 else seconds
    scores = np.where(seconds[..., 0] < seconds[..., 1], ranked.scores, -np.inf)
    [order] = spans.nms(
        np.nan_to_num(seconds).reshape(1, -1, 2),
        scores.reshape(1, -1),
        nms + _ROUNDING,
        min(top, scores.size),
    )
    return [
        Located(
            float(seconds[at][0]),
            float(seconds[at][1]),
            float(scores[at]),
            float(ranked.confidence_logits[at]),
            int(best[at[0]]),
        )
        for at in zip(*np.unravel_index(order[order >= 0], scores.shape), strict=True)
    ]


def merge_stretches(
    footage: Footage,
    stretches: Sequence[Stretch],
    found: Candidates,
    plain: Sequence[Event],
    nms: float,
    top: int,
    *,
    is_trained: bool,
) -> list[Located]:
    """For a model that scans. Its spans, and the `plain` events, end on the cuts near them."""
    bounds = np.array([stretch[:2] for stretch in stretches], float)
    lengths = np.diff(bounds)[:, 0]
    has_rivals = bool(plain) or len(stretches) > 1
    count = _offer_count(top, len(stretches), found) if has_rivals or top > 1 else 1
    ranked = rank(found, lengths / footage.rate, nms, count)
    by_stretch = _offers(stretches, ranked, footage.rate, lengths * np.diff(found.spans[0]).min())
    offers = by_stretch[0]
    if has_rivals:
        rows = bounds[:, :1, None] + np.asarray(found.spans) * lengths[:, None, None]
        if is_trained:
            plain = [_backed(event, stretches, rows, np.asarray(found.chances)) for event in plain]
        offers = _by_expected_credit(stretches, rows, np.asarray(found.chances), by_stretch, plain)

    answers, kept = list[Located](), np.empty((top, 2))
    for offer in offers:
        ends = offer.rows
        if offer.clip_rows:
            ends = footage.onto_cuts(*ends, offer.clip_rows, is_trained=is_trained)
        kept[len(answers)] = span = footage.seconds(*ends)
        if spans.iou(kept[: len(answers)], kept[len(answers)]).max(initial=0) <= nms + _ROUNDING:
            answers.append(Located(*span, offer.gain, offer.hit_logit, offer.stretch))
        if len(answers) == top:
            break
    return answers


def _backed(
    event: Event, stretches: Sequence[Stretch], rows: np.ndarray, chances: np.ndarray
) -> Event:
    """A plain event's chance goes by the sentence alone. A trained map may be surer of it."""
    weights = np.array([stretch.weight * (not stretch.is_spare) for stretch in stretches])
    hits = spans.is_hit(spans.iou(rows, np.array(event[:2], float)), CONFIDENT_IOU)
    on_map = float(weights @ (hits * chances).sum(axis=1))
    return event._replace(chance=max(event.chance, min(on_map, SOLID_CHANCE)))


def _offer_count(top: int, stretches: int, found: Candidates) -> int:
    return min(max(_OFFERS, min(math.ceil(2 * top / stretches), top + 2)), found.scores.shape[1])


def _offers(
    stretches: Sequence[Stretch], ranked: RankedSpans, rate: float, clip_rows: np.ndarray
) -> list[list[_Offer]]:
    """Each stretch's own answers, best first."""
    return [
        [
            _Offer(
                (stretch.first + start * rate, stretch.first + end * rate),
                gain,
                hit,
                k,
                clip_rows[k],
            )
            for (start, end), gain, hit in zip(
                *(array[k].tolist() for array in ranked), strict=True
            )
            if not math.isnan(gain)
        ]
        for k, stretch in enumerate(stretches)
    ]


def _by_expected_credit(
    stretches: Sequence[Stretch],
    rows: np.ndarray,
    chances: np.ndarray,
    offers: Sequence[Sequence[_Offer]],
    plain: Sequence[Event],
) -> list[_Offer]:
    """Ranks the offers of all stretches, as `proposal_map.decode` ranks one map's cells.

    The stretches' cells and the plain events form one distribution over the true span. Each answer
    earns the most from the truths that the answers before it miss.
    """
    main = [k for k, stretch in enumerate(stretches) if not stretch.is_spare]
    weights = np.array([stretch.weight for stretch in stretches]) * (1 - SOLID_CHANCE * bool(plain))
    truths = np.concatenate([np.reshape([event[:2] for event in plain], (-1, 2)), *rows[main]])
    shares = [SOLID_CHANCE * event.strength for event in plain]
    chances = np.concatenate([shares, *(weights[:, None] * chances)[main]])

    # Nearly all of the time goes into the table of offers against truths, so it is kept small.
    is_possible = chances > _NEGLIGIBLE * chances.max()
    truths, chances = (
        truths[is_possible].astype(np.float32),
        chances[is_possible].astype(np.float32),
    )

    # A plain event is no less right for having rivals, so it keeps its own chance.
    rivals = [_Offer(event[:2], 0, float(logit(event.chance)), 0, 0) for event in plain]
    rivals += [offer for k in main for offer in offers[k][:_OFFERS]]
    overlaps = spans.iou(np.array([offer.rows for offer in rivals], np.float32)[:, None], truths)
    credits, hits = spans.hit_credit(overlaps), spans.is_hit(overlaps, CONFIDENT_IOU) @ chances
    # A part of a plain event is no surer than the event.
    surest = max((event.chance for event in plain), default=1)
    ordered, missed, unused = list[_Offer](), chances, np.ones(len(rivals), bool)
    while unused.any():
        gains = np.where(unused, credits @ missed, -1)
        best = gains.argmax()
        unused[best], missed = False, missed * (1 - credits[best])
        hit = rivals[best].hit_logit if best < len(plain) else float(logit(min(hits[best], surest)))
        ordered.append(rivals[best]._replace(gain=float(gains[best]), hit_logit=hit))

    spare = [
        offer._replace(
            gain=min(weights[k] * offer.gain, ordered[-1].gain),
            hit_logit=offer.hit_logit + math.log(weights[k]),
        )
        for k, of_stretch in enumerate(offers)
        for offer in of_stretch[_OFFERS * (k in main) :]
    ]
    return ordered + sorted(spare, key=lambda offer: -offer.hit_logit)

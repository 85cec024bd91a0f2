"""Calibrates a run's confidence on validation, and measures it on a test set as it is printed.

Both ask as many sentences of videos that lack their event as of videos that have it.
"""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from tlrr_jax import spans
from tlrr_jax.encoders import background
from tlrr_jax.inference.answers import Moment
from tlrr_jax.inference.asking import own_video_moments
from tlrr_jax.inference.search import Search
from tlrr_jax.records import Query, VideoRows
from tlrr_jax.rewording.captions import as_caption
from tlrr_jax.rewording.sentence import LINKS, Sentence
from tlrr_jax.rewording.verbs import DETERMINERS
from tlrr_jax.run import calibration
from tlrr_jax.run.calibration import Calibration, Scaling
from tlrr_jax.run.results import ConfidenceBin, ConfidenceResult

# Lower ranks widen the range of scores, which steadies the slope on a small validation set.
_RANKS_FITTED = 2
_MISSED_SHARE = 0.07  # Of validation's true events, which the bar for "found" gives up.
_RECORDINGS_TRIED = 4  # For one that lacks a sentence's event.


def calibrate(
    search: Search, queries: Sequence[Query], rows: VideoRows, novel: bool
) -> Calibration:
    """`search` must be of an uncalibrated run."""
    present = [
        weighed
        for _, weighed in own_video_moments(search, queries, rows, _RANKS_FITTED, novel=novel)
    ]
    answers = [
        (query, verdict)
        for query, weighed in zip(queries, present, strict=True)
        for verdict in weighed
    ]
    hits = np.array([is_hit(query, verdict.moment) for query, verdict in answers])
    weights = calibration.fit(np.array([[verdict.hit_logit] for _, verdict in answers]), hits)
    scaling = Scaling(*weights) if weights else None
    if scaling and search.run.model.scans:  # Its map gives chances already.
        scaling = scaling.beyond_chance(len(queries))
    fitted = Calibration(scaling)
    elsewhere = _mismatched(queries, unrelated=search.run.model.text_space is not None)
    if present[0][0].local_logit is None or not elsewhere:
        return fitted

    absent = [weighed for _, weighed in own_video_moments(search, elsewhere, rows, 1, novel=novel)]
    best = [weighed[0] for weighed in (*present, *absent)]
    logits = np.array([[verdict.text_logit or 0, verdict.model_logit or 0] for verdict in best])
    if not (weights := calibration.fit(logits, np.arange(len(best)) < len(queries))):
        return fitted
    text_weight, slope, offset = weights
    # In a long video, "found" goes by the evidence at the moment's place, not the whole video's.
    local = [
        [0 if v.text_logit is None else v.local_logit, v.model_logit or 0]
        for v in best[: len(queries)]
    ]
    least = float(np.quantile(np.array(local) @ [text_weight, slope] + offset, _MISSED_SHARE))
    return Calibration(fitted.confidence, Scaling(slope, offset), text_weight, min(least, 0))


def measure(
    search: Search, queries: Sequence[Query], best: Sequence[Moment], rows: VideoRows
) -> ConfidenceResult:
    """`best` is each query's first answer. A run with no presence takes every event to be there."""
    hits = [is_hit(query, moment) for query, moment in zip(queries, best, strict=True)]
    absent: list[Moment] = []
    if best[0].presence is not None and (elsewhere := _mismatched(queries)):
        absent = [moments[0] for moments, _ in own_video_moments(search, elsewhere, rows, 1)]
    bins = None
    if best[0].confidence is not None:
        stated = np.array([moment.confidence for moment in (*best, *absent)])
        bins = reliability(stated, np.array(hits + [False] * len(absent)))
    if not absent:
        return ConfidenceResult(bins)
    found = (_percent(np.array([moment.found for moment in moments])) for moments in (best, absent))
    return ConfidenceResult(bins, *found)


def is_hit(query: Query, moment: Moment) -> bool:
    ious = spans.iou(np.array(query.spans), np.array([moment.start, moment.end]))
    return bool(spans.is_hit(ious, calibration.CONFIDENT_IOU).any())


def reliability(
    chances: Float[np.ndarray, " answers"], hits: Bool[np.ndarray, " answers"]
) -> list[ConfidenceBin]:
    fifths = np.minimum(chances * 5, 4).astype(int)
    return [
        ConfidenceBin(
            [k / 5, (k + 1) / 5],
            int(inside.sum()),
            _percent(chances[inside]),
            _percent(hits[inside]),
        )
        for k in range(5)
        if (inside := fifths == k).any()
    ]


def _percent(values: np.ndarray) -> float:
    return round(100 * float(values.mean()), 2)


def _mismatched(queries: Sequence[Query], *, unrelated: bool = False) -> list[Query]:
    """Each sentence, asked of another recording of the set that has no label with it.

    Labels are never complete, so the event may happen there all the same. That is least likely
    where the labels share the fewest words with it. With `unrelated`, every second sentence gives
    way to one about other footage altogether, since people ask for those too.
    """
    others = list({query.recording: query for query in queries}.values())
    labelled = {(query.recording, query.sentence) for query in queries}
    said = defaultdict[str, set[str]](set)
    for query in queries:
        said[query.recording] |= _content_words(query.sentence)
    mismatched: list[Query] = []
    for query, start in zip(
        queries, np.random.default_rng(0).integers(len(others), size=len(queries)), strict=True
    ):
        in_turn = (others[(start + k) % len(others)] for k in range(len(others)))
        lacking = (q for q in in_turn if (q.recording, query.sentence) not in labelled)
        if tried := list(itertools.islice(lacking, _RECORDINGS_TRIED)):
            words = _content_words(query.sentence)
            other = tried[np.argmin([len(words & said[q.recording]) for q in tried])]
            sentence = query.sentence
            if unrelated and len(mismatched) % 2:
                sentence = background.SENTENCES[len(mismatched) // 2 % len(background.SENTENCES)]
            mismatched.append(dataclasses.replace(other, sentence=sentence))
    return mismatched


def _content_words(sentence: str) -> set[str]:
    return set(Sentence(as_caption(sentence)).words) - DETERMINERS - LINKS

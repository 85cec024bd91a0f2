"""Calibrates a run's confidence on validation, and measures it on a test set."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from tlrr_jax.evaluation import metrics
from tlrr_jax.inference.predictor import LoadVideos, Predictor, RankedSpans
from tlrr_jax.records import Query
from tlrr_jax.run import calibration
from tlrr_jax.run.calibration import Calibration
from tlrr_jax.run.results import ConfidenceBin, ConfidenceResult

# Lower ranks widen the range of scores, which steadies the slope on a small validation set.
_RANKS_FITTED = 2


def calibrate(
    predictor: Predictor, queries: Sequence[Query], videos: LoadVideos, novel: bool
) -> Calibration:
    answers = predictor.answer(queries, videos, _RANKS_FITTED, novel=novel)
    given = np.isfinite(answers.confidence_logits)
    confidence = calibration.fit(answers.confidence_logits[given], _hits(queries, answers)[given])
    if answers.presence_logits is None or not (elsewhere := _mismatched(queries)):
        return Calibration(confidence)
    absent = predictor.answer(elsewhere, videos, 1, novel=novel).presence_logits
    logits = np.concatenate([answers.presence_logits, absent]).astype(np.float64)
    return Calibration(confidence, calibration.fit(logits, np.arange(len(logits)) < len(queries)))


def measure(
    predictor: Predictor, queries: Sequence[Query], answers: RankedSpans, videos: LoadVideos
) -> ConfidenceResult:
    """Stated against real hit rates, and how often an event is found when it is there or not."""
    fitted, bins = predictor.run.calibration, None
    if fitted.confidence:
        chances = fitted.confidence(answers.confidence_logits[:, 0])
        bins = reliability(chances, _hits(queries, answers)[:, 0])
    if not (fitted.presence and (elsewhere := _mismatched(queries))):
        return ConfidenceResult(bins)

    def percent_found(ranked: RankedSpans) -> float:
        assert ranked.presence_logits is not None
        chances = fitted.presence_of(ranked.presence_logits, ranked.presence_ceiling)
        return _percent(chances >= calibration.LEAST_PRESENCE)

    absent = predictor.answer(elsewhere, videos, 1)
    return ConfidenceResult(bins, percent_found(answers), percent_found(absent))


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


def _hits(queries: Sequence[Query], answers: RankedSpans) -> np.ndarray:
    """For each query and rank, whether that answer hits."""
    ranks = answers.spans.swapaxes(0, 1)[:_RANKS_FITTED, :, None]
    name = f"R1@{calibration.CONFIDENT_IOU}"
    return np.stack([metrics.per_query(queries, each)[name] > 0 for each in ranks], axis=1)


def _mismatched(queries: Sequence[Query]) -> list[Query]:
    """Each sentence, asked of another recording of the set. It may happen there unlabelled."""
    by_recording = {query.recording: query for query in queries}
    if len(by_recording) < 2:
        return []
    numbers = {recording: number for number, recording in enumerate(by_recording)}
    others = list(by_recording.values())
    shifts = np.random.default_rng(0).integers(1, len(others), len(queries))
    return [
        dataclasses.replace(
            others[(numbers[query.recording] + shift) % len(others)],
            sentence=query.sentence,
        )
        for query, shift in zip(queries, shifts, strict=True)
    ]

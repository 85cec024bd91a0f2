"""Calibrates a run's confidence on validation, and measures it on a test set."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from tlrr_jax.evaluation import metrics
from tlrr_jax.inference.predictor import Answers, LoadVideos, Predictor
from tlrr_jax.records import Query, source_video
from tlrr_jax.run import calibration
from tlrr_jax.run.calibration import Calibration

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
    predictor: Predictor, queries: Sequence[Query], answers: Answers, videos: LoadVideos
) -> dict[str, Any]:
    """Stated against real hit rates, and how often an event is found, there or not."""
    fitted, record = predictor.run.calibration, dict[str, Any]()
    if fitted.confidence:
        chances = fitted.confidence(answers.confidence_logits[:, 0])
        record["reliability"] = calibration.reliability(chances, _hits(queries, answers)[:, 0])
    if fitted.presence and (elsewhere := _mismatched(queries)):
        absent = predictor.answer(elsewhere, videos, 1)
        for name, found in (("found_if_present", answers), ("found_if_absent", absent)):
            assert found.presence_logits is not None
            chances = fitted.presence_of(found.presence_logits, found.presence_ceiling)
            share = np.mean(chances >= calibration.LEAST_PRESENCE)
            record[name] = round(100 * float(share), 2)
    return record


def _hits(queries: Sequence[Query], answers: Answers) -> np.ndarray:
    """For each query and rank, whether that answer hits."""
    ranks = answers.spans.swapaxes(0, 1)[:_RANKS_FITTED, :, None]
    name = f"R1@{calibration.CONFIDENT_IOU}"
    return np.stack([metrics.per_query(queries, each)[name] > 0 for each in ranks], axis=1)


def _mismatched(queries: Sequence[Query]) -> list[Query]:
    """Each sentence, asked of another recording of the set. It may happen there unlabelled."""
    by_source = {source_video(query.video): query for query in queries}
    if len(by_source) < 2:
        return []
    numbers = {source: number for number, source in enumerate(by_source)}
    others = list(by_source.values())
    shifts = np.random.default_rng(0).integers(1, len(others), len(queries))
    return [
        dataclasses.replace(
            others[(numbers[source_video(query.video)] + shift) % len(others)],
            sentence=query.sentence,
        )
        for query, shift in zip(queries, shifts, strict=True)
    ]

"""Scores one split with a run, beside the `prior` control, and writes its answers."""

import functools
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from etils import epath
from jaxtyping import Float

from tlrr_jax import devices, files
from tlrr_jax.evaluation import confidence, metrics
from tlrr_jax.inference.predictor import Answers, LoadVideos, Predictor
from tlrr_jax.models import fixed_window
from tlrr_jax.records import Query
from tlrr_jax.run import storage
from tlrr_jax.run.trained import Run

_SUPPORTS_WRITTEN = 3
_fit_prior = functools.lru_cache(maxsize=1)(fixed_window.fit)


def score(
    predictor: Predictor,
    split: str,
    queries: Sequence[Query],
    videos: LoadVideos,
    folder: epath.Path,
    labelled: tuple[Query, ...],
    *,
    novel: bool = False,
) -> dict[str, Any]:
    """The split's record for `results.json`. The control is fitted on the `labelled` moments."""
    run, started = predictor.run, time.monotonic()
    answers = predictor.answer(queries, videos, run.config.eval.top, novel=novel)
    record = metrics.summarize(queries, answers.spans)
    record |= {"controls": {}, "seconds": round(time.monotonic() - started, 2)}
    if labelled:
        windows = fixed_window.predict(_fit_prior(labelled), queries, metrics.RANKS)
        record["controls"]["prior"] = metrics.means(metrics.per_query(queries, windows))
    record["confidence"] = confidence.measure(predictor, queries, answers, videos)
    if devices.is_writer():
        rows = _prediction_rows(queries, answers.spans, answers.scores)
        files.write_json_lines(storage.split_file(folder, storage.PREDICTIONS, split), rows)
        details = _details(run, queries, answers)
        files.write_json_lines(storage.split_file(folder, storage.DETAILS, split), details)
    return record


def _details(run: Run, queries: Sequence[Query], answers: Answers) -> Iterator[dict[str, Any]]:
    """What reports need beside the predictions: the truth, and what led to the best answer."""
    for index, query in enumerate(queries):
        row: dict[str, Any] = {"id": query.id, "duration": query.duration, "truth": query.spans}
        if run.calibration.confidence:
            chance = run.calibration.confidence(answers.confidence_logits[index, 0])
            row["confidence"] = round(float(chance), 4)
        if answers.supports is not None and answers.support_weights is not None:
            used = np.flatnonzero(answers.support_weights[index] > 0)[:_SUPPORTS_WRITTEN]
            row["supports"] = [
                {
                    "id": (support := run.supports.queries[answers.supports[index, rank]]).id,
                    "video": support.video,
                    "query": support.sentence,
                    "weight": round(float(answers.support_weights[index, rank]), 4),
                }
                for rank in used
            ]
        yield row


def _prediction_rows(
    queries: Sequence[Query], ranked: metrics.Ranked, scores: Float[np.ndarray, "queries ranks"]
) -> Iterator[dict[str, Any]]:
    for query, spans, values in zip(queries, ranked.tolist(), scores.tolist(), strict=True):
        scored = zip(spans, values, strict=True)
        yield {
            "id": query.id,
            "video": query.video,
            "query": query.sentence,
            "spans": [
                [*span, float(f"{score:.7g}")] for span, score in scored if not np.isnan(score)
            ],
        }

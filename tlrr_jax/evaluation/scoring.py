"""Scores one split with a run, beside the `prior` control."""

import functools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from tlrr_jax.evaluation import confidence, metrics
from tlrr_jax.inference.predictor import LoadVideos, Predictor, RankedSpans
from tlrr_jax.limits import RANKS
from tlrr_jax.models import fixed_window
from tlrr_jax.records import Query
from tlrr_jax.run.results import PRIOR, AnsweredQuery, Scores, SplitResult
from tlrr_jax.run.trained import Run

_SUPPORTS_WRITTEN = 3
_fit_prior = functools.lru_cache(maxsize=1)(fixed_window.fit)


def score(
    predictor: Predictor,
    queries: Sequence[Query],
    videos: LoadVideos,
    labelled: tuple[Query, ...],
    *,
    novel: bool = False,
) -> tuple[SplitResult, list[AnsweredQuery]]:
    """The scores, and the answers behind them. The control is fitted on the `labelled` moments."""
    run, started = predictor.run, time.monotonic()
    ranked = predictor.answer(queries, videos, run.config.eval.top, novel=novel)
    scores = metrics.summarize(queries, ranked.spans)
    seconds, controls = round(time.monotonic() - started, 2), {}
    if labelled:
        windows = fixed_window.predict(_fit_prior(labelled), queries, RANKS)
        controls[PRIOR] = Scores(metrics.means(metrics.per_query(queries, windows)))
    result = SplitResult(
        scores.means,
        scores.intervals,
        n=len(queries),
        controls=controls,
        seconds=seconds,
        confidence=confidence.measure(predictor, queries, ranked, videos),
    )
    return result, [_answered(run, query, ranked, row) for row, query in enumerate(queries)]


def _answered(run: Run, query: Query, ranked: RankedSpans, row: int) -> AnsweredQuery:
    scored = zip(ranked.spans[row].tolist(), ranked.scores[row].tolist(), strict=True)
    spans = [[*span, float(f"{score:.7g}")] for span, score in scored if not np.isnan(score)]
    chance, supports = None, None
    if run.calibration.confidence:
        chance = round(float(run.calibration.confidence(ranked.confidence_logits[row, 0])), 4)
    if ranked.supports is not None and ranked.support_weights is not None:
        weighted = zip(ranked.supports[row], ranked.support_weights[row].tolist(), strict=True)
        supports = [
            _described(run.supports.queries[index], weight)
            for index, weight in weighted
            if weight > 0
        ][:_SUPPORTS_WRITTEN]
    return AnsweredQuery(query, spans, chance, supports)


def _described(support: Query, weight: float) -> dict[str, Any]:
    return {
        "id": support.id,
        "video": support.video,
        "query": support.sentence,
        "weight": round(weight, 4),
    }

"""Scores one split with a run, beside the `prior` control."""

import functools
import math
import time
from collections.abc import Sequence
from typing import Any

from tlrr_jax.evaluation import confidence, detection, metrics, pooling, sameness, stress
from tlrr_jax.inference import asking, occurrences
from tlrr_jax.inference.answers import Moment
from tlrr_jax.inference.predictor import Predictor
from tlrr_jax.inference.search import Search
from tlrr_jax.inference.verdicts import Verdict
from tlrr_jax.limits import RANKS
from tlrr_jax.models import fixed_window
from tlrr_jax.records import Query, VideoRows
from tlrr_jax.run.results import PRIOR, AnsweredQuery, Scores, SplitResult
from tlrr_jax.run.trained import Run

_SUPPORTS_WRITTEN = 3
_fit_prior = functools.lru_cache(maxsize=1)(fixed_window.fit)


def search_for(predictor: Predictor) -> Search:
    """As `locate` searches, but the paper's baselines see each video whole, as published."""
    return Search(predictor.run, None if predictor.run.model.scans else math.inf, predictor)


def score(
    predictor: Predictor,
    queries: Sequence[Query],
    rows: VideoRows,
    labelled: tuple[Query, ...],
    *,
    novel: bool = False,
    stress_tests: Sequence[str] = (),
) -> tuple[SplitResult, list[AnsweredQuery]]:
    """The scores, and the answers behind them. The control is fitted on the `labelled` moments."""
    run, search, started = predictor.run, search_for(predictor), time.monotonic()

    def ask(asked: Sequence[Query], of: VideoRows) -> tuple[list[AnsweredQuery], list[Moment]]:
        located = asking.own_video_moments(search, asked, of, run.config.eval.top, novel=novel)
        answers = [_answered(run, query, *pair) for query, pair in zip(asked, located, strict=True)]
        return answers, [moments[0] for moments, _ in located]

    answers, best = ask(queries, rows)
    scores = metrics.summarize(queries, metrics.pad([answer.spans for answer in answers]))
    seconds, controls = round(time.monotonic() - started, 2), {}
    if labelled:
        windows = fixed_window.predict(_fit_prior(labelled), queries, RANKS)
        controls[PRIOR] = Scores(metrics.means(metrics.per_query(queries, windows)))
    if run.config.eval.every_occurrence and run.model.scans:
        scores.means.update(_detection_scores(search, queries, rows))
    if stress_tests:
        answers = stress.stress_answers(answers, rows, stress_tests, lambda *asked: ask(*asked)[0])
    stressed = [test for test in stress.REPORTED if any(test in a.stress for a in answers)]
    result = SplitResult(
        scores.means,
        scores.intervals,
        n=len(queries),
        controls=controls,
        seconds=seconds,
        confidence=confidence.measure(search, queries, best, rows),
        commonest_answer=sameness.commonest_answer(answers),
        stress={test: pooling.stress_result(answers, test) for test in stressed},
    )
    return result, answers


def _detection_scores(
    search: Search, queries: Sequence[Query], rows: VideoRows
) -> dict[str, float]:
    """Asks each of the set's sentences of all its videos."""
    sentences = list(dict.fromkeys(query.sentence for query in queries))
    videos = (asking.video_of(search, q, rows) for q in {q.video: q for q in queries}.values())
    asked = asking.Asked(search, videos, sentences)
    by_sentence = occurrences.every_occurrence(asked, min_confidence=0, join=0)
    detections = (
        detection.Detection(moment.video, sentence, moment.start, moment.end, moment.score)
        for sentence, moments in zip(sentences, by_sentence, strict=True)
        for moment in moments
    )
    return detection.mean_average_precision(queries, detections)


def _answered(
    run: Run, query: Query, moments: Sequence[Moment], weighed: Sequence[Verdict]
) -> AnsweredQuery:
    spans = [[moment.start, moment.end, float(f"{moment.score:.7g}")] for moment in moments]
    chance = None if moments[0].confidence is None else round(moments[0].confidence, 4)
    heaviest = weighed[0].supports[:_SUPPORTS_WRITTEN]
    supports = [_described(run.supports.queries[row], weight) for row, weight in heaviest]
    return AnsweredQuery(query, spans, chance, supports if run.model.uses_supports else None)


def _described(support: Query, weight: float) -> dict[str, Any]:
    return {
        "id": support.id,
        "video": support.video,
        "query": support.sentence,
        "weight": round(weight, 4),
    }

"""Recall at an IoU, mean IoU and QVHighlights' mAP, per query, in float64 on the host."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from tlrr_jax import spans
from tlrr_jax.evaluation.intervals import bootstrap
from tlrr_jax.limits import RANKS
from tlrr_jax.records import Query
from tlrr_jax.run.results import AnsweredQuery, Scores

# Ranked spans in seconds. NaN pads the answers of a query that has fewer than others.
Ranked = Float[np.ndarray, "queries ranks 2"]
PerQuery = dict[str, Float[np.ndarray, " queries"]]

THRESHOLDS = (0.3, 0.5, 0.7)
_AP_THRESHOLDS = np.linspace(0.5, 0.95, 10).round(2)


def pad(rankings: Sequence[Sequence[Sequence[float]]]) -> Ranked:
    """Lists of `(start, end, ...)` as one array."""
    padded = np.full((len(rankings), max(1, *map(len, rankings)), 2), np.nan)
    for row, ranking in zip(padded, rankings, strict=True):
        if ranking:
            row[: len(ranking)] = [span[:2] for span in ranking]
    return padded


def _ious(queries: Sequence[Query], ranked: Ranked) -> Float[np.ndarray, "queries ranks truths"]:
    truths = pad([query.spans for query in queries])
    return np.nan_to_num(spans.iou(ranked[:, :RANKS, None], truths[:, None]))


def per_query(queries: Sequence[Query], ranked: Ranked, *, strict: bool = False) -> PerQuery:
    """Every metric in percent. With several true spans, recall and IoU take the best one."""
    # Queries with about as many true spans go together, so that few are padded.
    sizes = np.array([len(query.spans).bit_length() for query in queries])
    groups = [np.flatnonzero(sizes == size) for size in set(sizes.tolist())]
    parts = [_values([queries[k] for k in rows.tolist()], ranked[rows], strict) for rows in groups]
    order = np.argsort(np.concatenate(groups))
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}


def _values(queries: Sequence[Query], ranked: Ranked, strict: bool) -> PerQuery:
    overlaps = _ious(queries, ranked)
    best = overlaps.max(axis=2)
    values = {
        f"R{rank}@{threshold}": spans.is_hit(best[:, :rank].max(axis=1), threshold, strict=strict)
        for rank in (1, 5)
        for threshold in THRESHOLDS
    }
    truths = np.array([len(query.spans) for query in queries])
    precisions = {
        float(threshold): _query_precision(overlaps, truths, threshold, strict)
        for threshold in _AP_THRESHOLDS
    }
    values |= {
        "mIoU": best[:, 0],
        "mAP": np.mean(list(precisions.values()), axis=0),
        "mAP@0.5": precisions[0.5],
        "mAP@0.75": precisions[0.75],
    }
    return {name: 100.0 * value for name, value in values.items()}


def means(values: PerQuery) -> dict[str, float]:
    return {name: round(float(value.mean()), 4) for name, value in values.items()}


def of_answers(answers: Sequence[AnsweredQuery]) -> PerQuery:
    return per_query(
        [answer.query for answer in answers], pad([answer.spans for answer in answers])
    )


def summarize(queries: Sequence[Query], ranked: Ranked, *, strict: bool = False) -> Scores:
    values = per_query(queries, ranked, strict=strict)
    return Scores(means(values), bootstrap(values, [query.recording for query in queries]))


def _query_precision(
    overlaps: Float[np.ndarray, "queries ranks truths"],
    truths: np.ndarray,
    threshold: float,
    strict: bool,
) -> Float[np.ndarray, " queries"]:
    """Each answer claims its best unclaimed true span."""
    queries, ranks, _ = overlaps.shape
    rows = np.arange(queries)
    unclaimed = np.ones_like(overlaps[:, 0])
    hits = np.zeros((queries, ranks), bool)
    for rank in range(ranks):
        available = overlaps[:, rank] * unclaimed
        match = available.argmax(axis=1)
        hits[:, rank] = spans.is_hit(available[rows, match], threshold, strict=strict)
        unclaimed[rows, match] *= ~hits[:, rank]
    return average_precision(hits, truths)


def average_precision(
    hits: Bool[np.ndarray, "*queries ranks"], truths: np.ndarray | int
) -> Float[np.ndarray, "*queries"]:
    """The area under a ranking's precision-recall curve, interpolated as in PASCAL VOC."""
    precision = hits.cumsum(axis=-1) / np.arange(1, hits.shape[-1] + 1)
    interpolated = np.maximum.accumulate(precision[..., ::-1], axis=-1)[..., ::-1]
    return (interpolated * hits).sum(axis=-1) / np.maximum(truths, 1)

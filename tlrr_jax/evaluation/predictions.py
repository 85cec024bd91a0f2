"""Prediction files: ours and Moment-DETR's, and which true query each row answers."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from tlrr_jax.data_prep import names, text_files
from tlrr_jax.data_prep.records import Query
from tlrr_jax.errors import InputError
from tlrr_jax.evaluation.metrics import RANKS, Ranked


@dataclasses.dataclass(frozen=True)
class Prediction:
    where: str
    id: str | None
    video: str | None
    spans: list[list[float]]  # Best first, each starting with its start and end.


def rows(
    queries: Sequence[Query], ranked: Ranked, scores: Float[np.ndarray, "queries ranks"]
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


def read(path: Path) -> list[Prediction]:
    found = [_prediction(where, row) for where, row in text_files.read_json(path)]
    if not found:
        raise InputError(f"{path} holds no predictions.")
    return found


def match(truth: Sequence[Query], predictions: Sequence[Prediction]) -> dict[str, Prediction]:
    """Predictions by the id of their query: through ids or, without any, row by row."""
    known = {query.qid: query for query in truth if query.qid} | {
        query.id: query for query in truth
    }
    # Moment-DETR numbers its rows itself when it reads a dataset that has no ids.
    numbered = not any(query.qid for query in truth) and all(
        (prediction.id or "").isdigit() for prediction in predictions
    )
    if numbered or all(prediction.id is None for prediction in predictions):
        if len(predictions) != len(truth):
            raise InputError(
                f"{predictions[0].where}: with no ids in common, rows are matched in order, but "
                f"there are {len(predictions)} predictions for {len(truth)} queries."
            )
        queries = list(truth)
    else:
        for prediction in predictions:
            if prediction.id not in known:
                raise InputError(
                    f"{prediction.where}: no query has the id {prediction.id!r}. "
                    f"The truth's ids look like {truth[0].qid or truth[0].id!r}."
                )
        queries = [known[prediction.id] for prediction in predictions if prediction.id]

    matched: dict[str, Prediction] = {}
    for query, prediction in zip(queries, predictions, strict=True):
        video = prediction.video or query.video
        if video != query.video and not names.may_be_same(names.video_name(video), query.video):
            raise InputError(
                f"{prediction.where} is about {video!r}, but its query ({query.where}) is about "
                f"{query.video!r}."
            )
        if (earlier := matched.setdefault(query.id, prediction)) is not prediction:
            raise InputError(f"{earlier.where} and {prediction.where} both answer {query.id!r}.")
    return matched


def _prediction(where: str, row: dict[str, Any]) -> Prediction:
    spans = row.get("spans", row.get("pred_relevant_windows"))
    if not isinstance(spans, list):
        raise InputError(f"{where}: expected a list under `spans` or `pred_relevant_windows`.")
    for span in spans[:RANKS]:
        if not _is_span(span):
            raise InputError(
                f"{where}: {text_files.shown(span)} is not [start, end] or [start, end, score] "
                "in seconds."
            )
    name, video = row.get("id", row.get("qid")), row.get("video", row.get("vid"))
    return Prediction(
        where,
        None if name is None else str(name),
        None if video is None else str(video),
        spans[:RANKS],
    )


def _is_span(span: object) -> bool:
    return (
        isinstance(span, list)
        and len(span) in (2, 3)
        and all(type(time) in (int, float) and abs(time) < 1e15 for time in span[:2])
    )

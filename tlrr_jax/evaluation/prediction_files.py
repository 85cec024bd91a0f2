"""Scores a file of predictions, ours or another project's, against annotations."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from tlrr_jax.data_prep import clipping
from tlrr_jax.errors import InputError
from tlrr_jax.evaluation import detection, metrics, pairing
from tlrr_jax.limits import RANKS
from tlrr_jax.readers import annotations, names, predictions, text_files
from tlrr_jax.readers.predictions import Prediction
from tlrr_jax.records import Query
from tlrr_jax.run import storage
from tlrr_jax.run.results import Scores

_log = logging.getLogger(__name__)


def score(
    truth_path: Path,
    predictions_path: Path,
    *,
    durations: Path | None = None,
    columns: str | None = None,
    strict: bool = False,
    clip: bool = True,
    subset: bool = False,
    detections: bool = False,
) -> tuple[int, Scores, dict[str, int]]:
    """The number of queries scored, their scores, and the counts of rows clipped and dropped.

    `detections` says that every sentence was asked of every video, so that a query without a
    prediction is a miss. A table with answers in other videos than the truth's says so itself.
    """
    predicted = predictions.read(predictions_path)
    videos = set(names.video_names(p.video for p in predicted if p.video).values())
    marked = annotations.read(
        truth_path, durations=durations, videos=videos, columns=columns, keep_wrong=True
    )
    truth = annotations.true_only(marked, truth_path)
    # Rankings may have been made for every row, before some were marked wrong.
    is_of_true_rows = predicted[0].from_moments or len(predicted) == len(truth)
    matched = pairing.match(truth if is_of_true_rows else marked, predicted)
    splits = {query.split for query in truth if query.id in matched}
    true_ids = {prediction.id: id_ for id_, prediction in matched.items()}
    details = {true_ids.get(id_, id_): row for id_, row in _run_details(predictions_path).items()}
    # A run's test set may be a part of the annotations, as the Unseen splits are.
    if subset or details.keys() == matched.keys():
        truth = [query for query in truth if query.id in matched]
    truth = [_as_in_run(query, details.get(query.id)) for query in truth if query.split in splits]
    queries, counts = clipping.clip_to_videos(truth, clip=clip)

    is_table = predicted[0].from_moments
    if detections and not is_table:
        raise InputError(f"{predictions_path}: --detections needs a table with a row a moment.")
    detections |= is_table and len(set(matched.values())) < len(predicted)
    missing = [query for query in queries if query.id not in matched]
    if missing and not detections:
        raise InputError(
            f"{predictions_path} has no prediction for {len(missing)} of {len(queries)} queries, "
            f"such as {missing[0].id!r} ({missing[0].where}). To score only the others, add "
            "--subset. If a search found nothing for them, add --detections."
        )
    if missing:
        _log.info(
            "%d of %d queries have no prediction, and count as misses.", len(missing), len(queries)
        )
    _check_seconds([query for query in queries if query.id in matched], matched)
    if clip and (untimed := sum(query.duration is None for query in queries)):
        _log.warning(
            "%s gives no duration for %d queries, whose truth is therefore not clipped. "
            "Published scores may differ; add --durations.",
            *(truth_path, untimed),
        )
    rankings = [matched[q.id].spans[:RANKS] if q.id in matched else [] for q in queries]
    scores = metrics.summarize(queries, metrics.pad(rankings), strict=strict)
    if is_table:
        scores.means.update(_detection_scores(queries, predicted, strict))
    return len(queries), scores, counts


def _detection_scores(
    queries: Sequence[Query], predicted: Sequence[Prediction], strict: bool
) -> dict[str, float]:
    find = pairing.video_finder(queries, predicted)
    found = (
        detection.Detection(video, str(prediction.sentence), *span)
        for prediction in predicted
        for video in [find(str(prediction.video)) or str(prediction.video)]
        for span in prediction.spans
    )
    return detection.mean_average_precision(queries, found, strict=strict)


def _run_details(file: Path) -> dict[str, dict]:
    """By query id, if the predictions lie in a run folder, which lists what it was scored on."""
    folder = file.absolute().parent
    details = folder.parent / storage.DETAILS / file.name
    if folder.name != storage.PREDICTIONS or not details.is_file():
        return {}
    return {row.get("id", ""): row for _, row in text_files.read_json(details)}


def _as_in_run(query: Query, details: dict | None) -> Query:
    """Adds what only the run's features told: the video's duration, and what it is a copy of."""
    if details is None:
        return query
    duration, recording = query.duration or details.get("duration"), details.get("recording", "")
    return dataclasses.replace(query, duration=duration, recording=recording)


def _check_seconds(queries: Sequence[Query], matched: Mapping[str, Prediction]) -> None:
    """A spreadsheet's times may not be seconds, and would then score 0 without a word."""
    answered = [(query, answer) for query in queries if (answer := matched[query.id]).spans]
    longest = max(end for query in queries for _, end in query.spans) if queries else 0
    outside = [
        answer
        for query, answer in answered
        if answer.from_moments
        and answer.spans[0][1] > clipping.FAR_PAST * (query.duration or 2 * longest)
    ]
    if 2 * len(outside) > len(answered):
        raise InputError(
            f"{outside[0].where}: most moments end far past their video, this one at "
            f"{outside[0].spans[0][1]:g} s. Are these milliseconds or frames, or a typed 1:15 that "
            "the spreadsheet took for 1 h 15 min?"
        )

"""Which true query each prediction answers."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from tlrr_jax.errors import InputError
from tlrr_jax.readers import names
from tlrr_jax.readers.predictions import Prediction, wording
from tlrr_jax.records import Query

_log = logging.getLogger(__name__)

Pairs = list[tuple[Query, Prediction]]


def match(truth: Sequence[Query], predictions: Sequence[Prediction]) -> dict[str, Prediction]:
    """Predictions by the id of their query: through ids, video and sentence, or row by row."""
    # Moment-DETR numbers its rows itself when it reads a dataset that has no ids.
    numbered = not any(query.qid for query in truth) and all(
        (prediction.id or "").isdigit() for prediction in predictions
    )
    if predictions[0].from_moments:
        pairs = _by_sentence(truth, predictions)
        _check_used(pairs, predictions, truth[0])
    elif numbered or all(prediction.id is None for prediction in predictions):
        pairs = _one_each(truth, predictions)
    else:
        pairs = _by_id(truth, predictions)

    matched: dict[str, Prediction] = {}
    twins = names.twins({query.video for query in truth})
    for query, prediction in pairs:
        video = prediction.video or query.video
        if video != query.video and not _may_be_same(video, query.video, twins):
            raise InputError(
                f"{prediction.where} is about {video!r}, but its query ({query.where}) is about "
                f"{query.video!r}."
            )
        if (earlier := matched.setdefault(query.id, prediction)) is not prediction:
            raise InputError(f"{earlier.where} and {prediction.where} both answer {query.id!r}.")
    return matched


def match_within(
    truth: Sequence[Query], predictions: Sequence[Prediction]
) -> dict[str, Prediction]:
    """As `match`, for predictions that may be of other queries too. So order tells nothing."""
    ids = {query.id for query in truth}
    if own := [prediction for prediction in predictions if prediction.id in ids]:
        return match(truth, own)
    return {query.id: prediction for query, prediction in _by_sentence(truth, predictions)}


def video_finder(truth: Sequence[Query], predictions: Sequence[Prediction]) -> names.Finder:
    """Finds the truth's name for a predicted video. An answer in `A.mp4` is none in `A.MOV`."""
    predicted = {prediction.video for prediction in predictions if prediction.video}
    return names.Finder({query.video for query in truth} | names.twins(predicted))


def _may_be_same(predicted: str, true: str, twins: set[str]) -> bool:
    if predicted in twins:
        return False
    return names.may_be_same(names.video_name(predicted), names.video_name(true))


def _by_id(truth: Sequence[Query], predictions: Sequence[Prediction]) -> Pairs:
    """Our ids count rows, so sorting the annotations moves them. The sentences then decide."""
    by_id = {query.qid: query for query in truth if query.qid} | {q.id: q for q in truth}
    for prediction in predictions:
        # A run's ids keep the extension of a video whose twin the labels do not mention.
        if prediction.id and prediction.video and prediction.id not in by_id:
            stem = names.video_name(prediction.video)
            if query := by_id.get(prediction.id.replace(f"/{prediction.video}/", f"/{stem}/")):
                by_id[prediction.id] = query
        if prediction.id not in by_id:
            raise InputError(
                f"{prediction.where}: no query has the id {prediction.id!r}. "
                f"The truth's ids look like {truth[0].qid or truth[0].id!r}."
            )
    pairs = [(by_id[prediction.id], prediction) for prediction in predictions if prediction.id]
    reworded = [
        (query, prediction)
        for query, prediction in pairs
        if prediction.sentence not in (None, query.sentence) and prediction.id == query.id
    ]
    if not reworded:
        return pairs
    if len(moved := _by_sentence(truth, predictions)) == len(predictions) == len(_used(moved)):
        return moved
    others = {(query.video, wording(query.sentence)): query for query in truth}
    for query, prediction in reworded:
        other = others.get((query.video, wording(str(prediction.sentence))), query)
        if wording(other.sentence) != wording(query.sentence):
            raise InputError(
                f"{prediction.where} has the id of {query.where}, but the sentence of "
                f"{other.where}. Score it against the annotations that it was made from."
            )
    return pairs


def _one_each(truth: Sequence[Query], predictions: Sequence[Prediction]) -> Pairs:
    """In order, unless the rows themselves show that they are in another."""
    if len(predictions) != len(truth):
        raise InputError(
            f"{predictions[0].where}: with no ids in common, rows are matched in order, but "
            f"there are {len(predictions)} predictions for {len(truth)} queries."
        )
    pairs = _by_sentence(truth, predictions)
    if len(_used(pairs)) == len(truth):
        return pairs
    return list(zip(truth, predictions, strict=True))


def _by_sentence(truth: Sequence[Query], predictions: Sequence[Prediction]) -> Pairs:
    """Queries with one video and sentence take its predictions in order, and share the last."""
    find = video_finder(truth, predictions)
    waiting = defaultdict(list)
    for prediction in reversed(predictions):
        if prediction.video and prediction.sentence:
            waiting[find(prediction.video), wording(prediction.sentence)].append(prediction)
    return [
        (query, answers.pop() if len(answers) > 1 else answers[0])
        for query in truth
        if (answers := waiting.get((query.video, wording(query.sentence))))
    ]


def _used(pairs: Pairs) -> set[Prediction]:
    return {prediction for _, prediction in pairs}


def _check_used(pairs: Pairs, predictions: Sequence[Prediction], example: Query) -> None:
    used = _used(pairs)
    if not used:
        raise InputError(
            f"{predictions[0].where}: no row has a video and sentence of the truth, such as "
            f"{example.video!r} and {example.sentence!r}."
        )
    if unused := [prediction for prediction in predictions if prediction not in used]:
        _log.info(
            "%d pairs of video and sentence have no truth: only detection mAP counts them (%s).",
            len(unused),
            unused[0].where,
        )

"""Score a prediction file against annotations.

Predictions are ours or Moment-DETR's, best first, matched by id or, without ids, row by row;
or a table of video, start, end, query and optionally score, as `locate --csv` writes it.
They must cover all of the truth, or whole splits of it.
"""

import argparse
import dataclasses
import json
import logging
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tlrr_jax.errors import InputError

if TYPE_CHECKING:
    from tlrr_jax.readers.predictions import Prediction
    from tlrr_jax.records import Query

_FAR_PAST = 5  # Times a video's duration.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("truth", type=Path, help="annotations, in any format")
    parser.add_argument("predictions", type=Path)
    parser.add_argument("--durations", type=Path, help="a Charades CSV, or any annotation file")
    parser.add_argument("--strict", action="store_true", help="a hit is IoU > threshold, not >=")
    parser.add_argument("--no-clip", action="store_true", help="let truth reach past its video")
    parser.add_argument("--subset", action="store_true", help="ignore queries with no prediction")
    parser.add_argument("--json", action="store_true", help="print a record as in results.json")


def run(args: argparse.Namespace) -> None:
    from tlrr_jax.data_prep import clipping
    from tlrr_jax.evaluation import metrics, pairing, table
    from tlrr_jax.readers import annotations, predictions

    predicted = predictions.read(args.predictions)
    videos = {prediction.video for prediction in predicted if prediction.video}
    truth = annotations.read(args.truth, durations=args.durations, videos=videos)
    matched = pairing.match(truth, predicted)
    splits = {query.split for query in truth if query.id in matched}
    of_run = _durations_in_run(args.predictions)
    # A run's test set may be a part of the annotations, as the Unseen splits are.
    if args.subset or of_run.keys() == matched.keys():
        truth = [query for query in truth if query.id in matched]
    truth = [
        query if query.duration else dataclasses.replace(query, duration=of_run.get(query.id))
        for query in truth
        if query.split in splits
    ]
    queries, counts = clipping.clip_to_videos(truth, clip=not args.no_clip)
    _check_answered(queries, matched, args.predictions)
    _check_seconds(queries, matched)
    if not args.no_clip:
        _note_missing_durations(queries, args.truth)

    ranked = metrics.pad([matched[query.id].spans for query in queries])
    record = metrics.summarize(queries, ranked, strict=args.strict) | counts
    if args.json:
        print(json.dumps(record, indent=2))
        return
    shown = (*table.SHOWN, "mAP", "mAP@0.5", "mAP@0.75")
    print(table.markdown(["n", *shown], [[record["n"], *table.figures(record, shown, ".2f")]]))
    print(table.BRACKETS)


def _durations_in_run(file: Path) -> dict[str, float]:
    """By query id, if the predictions lie in a run folder, which lists what it was scored on."""
    from tlrr_jax.readers import text_files
    from tlrr_jax.run import storage

    folder = file.absolute().parent
    details = folder.parent / storage.DETAILS / file.name
    if folder.name != storage.PREDICTIONS or not details.is_file():
        return {}
    return {row.get("id", ""): row.get("duration", 0) for _, row in text_files.read_json(details)}


def _check_answered(queries: "Sequence[Query]", answered: Collection[str], file: Path) -> None:
    if missing := [query for query in queries if query.id not in answered]:
        raise InputError(
            f"{file} has no prediction for {len(missing)} of {len(queries)} queries, such as "
            f"{missing[0].id!r} ({missing[0].where}). To score only the others, add --subset."
        )


def _check_seconds(queries: "Sequence[Query]", matched: "Mapping[str, Prediction]") -> None:
    """A spreadsheet's times may not be seconds, and would then score 0 without a word."""
    answered = [(query, own) for query in queries if (own := matched[query.id]).spans]
    longest = max(end for query in queries for _, end in query.spans)
    outside = [
        own
        for query, own in answered
        if own.from_moments and own.spans[0][1] > _FAR_PAST * (query.duration or 2 * longest)
    ]
    if 2 * len(outside) > len(answered):
        raise InputError(
            f"{outside[0].where}: most moments end far past their video, this one at "
            f"{outside[0].spans[0][1]:g} s. Are these milliseconds or frames, or a typed 1:15 that "
            "the spreadsheet took for 1 h 15 min?"
        )


def _note_missing_durations(queries: "Sequence[Query]", file: Path) -> None:
    if unknown := [query for query in queries if query.duration is None]:
        logging.getLogger(__name__).warning(
            "%s gives no duration for %d queries, whose truth is therefore not clipped. "
            "Published scores may differ; add --durations.",
            file,
            len(unknown),
        )

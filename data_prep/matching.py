"""Pairs annotated videos with their features, which tell each one's length, rate and content."""

import dataclasses
import logging
import statistics
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

from tqdm import tqdm

from tlrr_jax import digests, threads
from tlrr_jax.data_prep.recordings import content_digest
from tlrr_jax.errors import InputError
from tlrr_jax.readers import names
from tlrr_jax.readers.features import LAYOUTS, Features
from tlrr_jax.records import Query

_log = logging.getLogger(__name__)
_OTHER_RATE = 1.8  # A rate this many times higher or lower is not the same one, rounded.
_FEW_ROWS = 5  # So many rows more or fewer than the usual rate gives are no sign of a fault.


class VideoSummary(NamedTuple):
    """What one reading of a video's features tells."""

    rows: int
    width: int
    content: str
    duration: float | None  # If the features record it.
    fewest_rows: int  # Of its shortest stream.


def keep_available(
    queries: Sequence[Query],
    find: Callable[[str], Hashable | None],
    ids: Collection[str],
    place: str,
    *,
    skip_missing: bool,
) -> list[Query]:
    """The queries whose video `find` finds among the `ids` of `place`, each under one name."""
    matches = {video: find(video) for video in dict.fromkeys(query.video for query in queries)}
    missing = [video for video, match in matches.items() if match is None]
    if len(missing) == len(matches):
        raise InputError(
            f"{place} holds none of the annotated videos ({_some(missing)}). It holds "
            f"{_some(list(ids))}. Is it a level too high? {LAYOUTS}"
        )
    if missing and not skip_missing:
        first = next(query for query in queries if query.video == missing[0])
        raise InputError(
            f"{first.where or first.id}: {place} has no video {first.video!r}."
            f"{names.suggestion(first.video, ids)} Add what is missing ({len(missing):,} in all: "
            f"{_some(missing)}), or set `data.skip_missing` to True to leave these videos out."
        )
    if missing:
        count = f"{len(missing):,} of {len(matches):,} annotated videos"
        _log.warning("Skipping %s (%s), which have no features.", count, _some(missing))
    first_name: dict[Hashable, str] = {}
    for video, match in matches.items():
        other = first_name.setdefault(match, video)
        if match and not names.may_be_same(video, other):
            raise InputError(f"The videos {other!r} and {video!r} both match one video in {place}.")
    return [
        query
        if query.video == first_name[match]
        else dataclasses.replace(query, video=first_name[match])
        for query in queries
        if (match := matches[query.video])
    ]


def summarize(queries: Sequence[Query], features: Features) -> dict[str, VideoSummary]:
    """Reads and checks every annotated video. The result is cached until the files change."""
    videos = sorted({query.video for query in queries})

    def read(video: str) -> VideoSummary:
        rows, fewest = features.rows_and_fewest(video)
        return VideoSummary(
            len(rows), rows.shape[1], content_digest(rows), features.duration(video), fewest
        )

    def read_all() -> list[VideoSummary]:
        summaries = threads.map_in_order(read, videos)
        return list(tqdm(summaries, "Reading features", len(videos), False, delay=2, disable=None))

    cached = digests.remembered([VideoSummary._fields, features.digest(videos)], read_all)
    summaries = dict(zip(videos, map(VideoSummary._make, cached), strict=True))
    for video, summary in summaries.items():
        if summary.width != (width := summaries[videos[0]].width):
            raise InputError(
                f"The features of {video!r} have width {summary.width}, but those of "
                f"{videos[0]!r} have width {width}."
            )
    return summaries


def with_durations(
    queries: Sequence[Query],
    summaries: Mapping[str, VideoSummary],
    place: str,
    rows_per_second: float | None,
) -> list[Query]:
    """Every query with a duration: the annotations', the features', or its rows over their rate."""
    if rows_per_second is not None and not rows_per_second > 0:
        raise InputError(f"`data.rows_per_second` must be above 0, not {rows_per_second}.")

    corrected: list[str] = []

    def duration_of(query: Query) -> float:
        stated, recorded = query.duration, summaries[query.video].duration
        slack = max(2, recorded / summaries[query.video].rows) if recorded else 0
        if stated and recorded and abs(stated - recorded) > max(slack, 0.25 * recorded):
            raise InputError(
                f"{query.time_warning or query.where + ':'} The video {query.video!r} lasts "
                f"{stated:g} s here, but {recorded:g} s in {place}."
            )
        if stated and recorded and abs(stated - recorded) > max(slack, 0.05 * recorded):
            corrected.append(query.video)  # Spread over the stated time, rows would be misplaced.
            return recorded
        if duration := stated or recorded:
            return duration
        if rows_per_second is None:
            raise InputError(
                f"{query.where}: the duration of {query.video!r} is in neither the annotations nor "
                f"{place}. Add a `duration` column, or set `data.rows_per_second`."
            )
        return summaries[query.video].rows / rows_per_second

    # For each video, its first row that states a duration, or failing that its first row.
    deciding = {query.video: query for query in reversed(queries)}
    deciding |= {query.video: query for query in reversed(queries) if query.duration}
    durations = {video: duration_of(query) for video, query in deciding.items()}
    if corrected:
        _log.info(
            "Using the durations in %s, not the annotations', for %s.", place, _some(corrected)
        )
    return [
        query
        if query.duration == durations[query.video]
        else dataclasses.replace(query, duration=durations[query.video])
        for query in queries
    ]


def is_another_rate(rate: float, usual: float) -> bool:
    return not 1 / _OTHER_RATE < rate / usual < _OTHER_RATE


def usual_rate(queries: Sequence[Query], summaries: Mapping[str, VideoSummary]) -> float:
    """The median rows a second."""
    durations = {query.video: query.seconds for query in queries}
    return statistics.median(summaries[video].rows / d for video, d in durations.items())


def check_coverage(
    queries: Sequence[Query], summaries: Mapping[str, VideoSummary], place: str
) -> None:
    """Where nearly all videos have one rate, one that is far from it has lost rows or length."""
    by_video = {query.video: query for query in queries}
    for rows in (
        {video: summaries[video].rows for video in by_video},
        {video: summaries[video].fewest_rows for video in by_video},
    ):
        rates = {video: rows[video] / query.seconds for video, query in by_video.items()}
        usual = statistics.median(rates.values())
        amiss = {video: abs(rows[video] - usual * q.seconds) for video, q in by_video.items()}
        even = sum(amiss[video] <= 2 + 0.03 * rows[video] for video in by_video)
        odd = [v for v in by_video if is_another_rate(rates[v], usual) and amiss[v] > _FEW_ROWS]
        if odd and even >= 0.75 * len(by_video):
            first = by_video[odd[0]]
            raise InputError(
                f"{first.where}: {first.video!r} lasts {first.seconds:g} s, but its "
                f"{rows[first.video]} rows in {place} are far from the other videos' {usual:.2g} "
                f"rows a second ({len(odd)} such: {_some(odd)}). Extract them again, or correct "
                "the duration. If the rows do cover the whole video, set `data.mixed_rates` to "
                "True."
            )


def _some(videos: Sequence[str]) -> str:
    return ", ".join(map(repr, videos[:5])) + (", ..." if len(videos) > 5 else "")

"""Pairs annotated videos with their features, which tell each one's length, rate and copies."""

import dataclasses
import hashlib
import logging
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from tlrr_jax import digests
from tlrr_jax.errors import InputError
from tlrr_jax.readers import names
from tlrr_jax.readers.features import LAYOUTS, Features
from tlrr_jax.records import Query

_log = logging.getLogger(__name__)
_RATE_FACTOR, _FEW_ROWS = 1.8, 5


def with_features(
    queries: Sequence[Query], features: Features, *, skip: bool
) -> tuple[list[Query], dict[str, int]]:
    """The queries whose video has features, and the counts of videos and queries skipped."""
    found = {video: features.find(video) for video in dict.fromkeys(q.video for q in queries)}
    missing = [query for query in queries if found[query.video] is None]
    if len(missing) == len(queries):
        raise InputError(
            f"{features.place} has features for none of the annotated videos ({_some([*found])}). "
            f"It holds {_some(features.ids)}. Is it a level too high? {LAYOUTS}"
        )
    skipped = list(dict.fromkeys(query.video for query in missing))
    if missing and not skip:
        raise missing_videos(missing, f"{features.place} has no features for", features.ids)
    if missing:
        count = f"{len(skipped):,} of {len(found):,} annotated videos"
        _log.warning("Skipping %s (%s), which have no features.", count, _some(skipped))
    first_name: dict[tuple[str, ...] | None, str] = {}
    for video, ids in found.items():
        other = first_name.setdefault(ids, video)
        if ids and not names.may_be_same(video, other):
            raise InputError(
                f"The videos {other!r} and {video!r} both match {ids[0]!r} in {features.place}."
            )
    kept = [
        query
        if query.video == first_name[ids]
        else dataclasses.replace(query, video=first_name[ids])
        for query in queries
        if (ids := found[query.video])
    ]
    return kept, {"videos_skipped": len(skipped), "queries_skipped": len(missing)}


def missing_videos(queries: Sequence[Query], lacks: str, held: Iterable[str]) -> InputError:
    """The error for queries whose videos are not among those `held`."""
    videos, first = list(dict.fromkeys(query.video for query in queries)), queries[0]
    return InputError(
        f"{first.where or first.id}: {lacks} {first.video!r}.{names.suggestion(first.video, held)} "
        f"Add what is missing ({len(videos):,} in all: {_some(videos)}), or set "
        "`data.skip_missing` to True to leave these videos out."
    )


def with_durations(
    queries: Sequence[Query], features: Features, rows_per_second: float | None
) -> list[Query]:
    """Every query with a duration: the annotations', the features', or its rows over their rate."""
    if rows_per_second is not None and not rows_per_second > 0:
        raise InputError(f"`data.rows_per_second` must be above 0, not {rows_per_second}.")
    stated = {query.video: query for query in reversed(queries)}
    stated |= {query.video: query for query in reversed(queries) if query.duration}

    def settle() -> dict[str, float]:
        return {video: _duration(q, features, rows_per_second) for video, q in stated.items()}

    given = {video: query.duration for video, query in stated.items()}
    key = [features.digest(stated), rows_per_second, given]
    durations = digests.remembered(key, settle)
    return [
        query
        if query.duration == durations[query.video]
        else dataclasses.replace(query, duration=durations[query.video])
        for query in queries
    ]


def copies(queries: Sequence[Query], features: Features) -> dict[str, str]:
    """The videos that are one recording under several names, each with the first name."""
    durations = {query.video: query.seconds for query in queries}
    counts = Counter(durations.values())
    suspects = sorted(video for video, seconds in durations.items() if counts[seconds] > 1)

    def find() -> dict[str, str]:
        groups = defaultdict(list)
        for video in suspects:
            rows = features.rows(video)
            if (rows != rows[0]).any():  # Two blank videos are not the same one.
                groups[durations[video], hashlib.sha256(rows.tobytes()).digest()].append(video)
        return {video: same[0] for same in groups.values() if len(same) > 1 for video in same}

    key = ["copies", features.digest(suspects), [(video, durations[video]) for video in suspects]]
    return digests.remembered(key, find)


def is_another_rate(rate: float, usual: float) -> bool:
    return not 1 / _RATE_FACTOR < rate / usual < _RATE_FACTOR


def usual_rate(row_counts: Sequence[int], durations: Mapping[str, float]) -> float:
    """The median rows a second. Where nearly all videos have it, the others are named."""
    rates = [count / seconds for count, seconds in zip(row_counts, durations.values(), strict=True)]
    usual = statistics.median(rates)
    odd = [
        video
        for (video, seconds), count in zip(durations.items(), row_counts, strict=True)
        if is_another_rate(count / seconds, usual) and abs(count - usual * seconds) > _FEW_ROWS
    ]
    if odd and sum(abs(rate / usual - 1) < 0.1 for rate in rates) > 0.7 * len(rates):
        _log.warning(
            "%d videos (%s) are far from the others' %.2g rows a second. Rows are spread over a "
            "video's whole duration, so check that theirs cover it.",
            *(len(odd), _some(odd), usual),
        )
    return usual


def _duration(query: Query, features: Features, rows_per_second: float | None) -> float:
    stated, recorded = query.duration, features.duration(query.video)
    if stated and recorded and abs(stated - recorded) > max(2, 0.25 * recorded):
        raise InputError(
            f"{query.doubt or query.where + ':'} The video {query.video!r} lasts {stated:g} s "
            f"here, but {recorded:g} s in {features.place}."
        )
    if duration := stated or recorded:
        return duration
    if rows_per_second is None:
        raise InputError(
            f"{query.where}: the duration of {query.video!r} is in neither the annotations nor "
            f"{features.place}. Add a `duration` column, or set `data.rows_per_second`."
        )
    return len(features.rows(query.video)) / rows_per_second


def _some(videos: Sequence[str]) -> str:
    return ", ".join(map(repr, videos[:5])) + (", ..." if len(videos) > 5 else "")

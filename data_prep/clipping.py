"""Fits true spans into their videos: the one place that clips, drops and counts faulty rows."""

import dataclasses
import heapq
import logging
import math
import statistics
from collections.abc import Sequence

from tlrr_jax.errors import InputError
from tlrr_jax.records import Query, Span

_log = logging.getLogger(__name__)
# Annotators overshoot a video's end a little. A time of this many video lengths is a mistake,
_WELL_PAST = 1.25
FAR_PAST = 5.0  # and one of this many is in another unit than seconds.
_FEW_ROWS = 5
_ROUNDING_SECONDS = 0.011  # Times are often written to two decimals, and durations to more.


def clip_to_videos(
    queries: Sequence[Query], *, clip: bool = True
) -> tuple[list[Query], dict[str, int]]:
    """The usable queries, and the counts `rows_clipped` and `rows_dropped`.

    A row is dropped if nothing of its own span lies in the video. Without `clip`, spans stay as
    written and only empty or reversed ones are dropped. Stops if most rows are faulty.
    """
    kept, clipped, dropped = [], [], []
    for query in queries:
        if query.time_warning and max(query.spans[0]) > _WELL_PAST * _end(query):
            raise InputError(f"{query.time_warning} The video lasts {query.duration:g} s.")
        spans = [_clipped(span, _end(query)) if clip else span for span in query.spans]
        if spans[0][0] >= spans[0][1]:
            dropped.append(query)
            continue
        usable = tuple(span for span in spans if span[0] < span[1])
        kept.append(query if usable == query.spans else dataclasses.replace(query, spans=usable))
        if spans[0] != query.spans[0]:
            clipped.append(query)
    _stop_if_mostly_faulty(queries, clipped, dropped)
    is_only_rounding = all(_outside_seconds(query) < _ROUNDING_SECONDS for query in clipped)
    for rows, outcome in (
        ([] if is_only_rounding else clipped, "reach outside their video and were clipped"),
        (dropped, "are empty, reversed or outside their video and were dropped"),
    ):
        if rows:
            examples = "; ".join(map(_describe, heapq.nlargest(2, rows, key=_outside_seconds)))
            _log.warning("%d of %d moments %s (%s).", len(rows), len(queries), outcome, examples)
    return kept, {"rows_clipped": len(clipped), "rows_dropped": len(dropped)}


def _end(query: Query) -> float:
    return math.inf if query.duration is None else query.duration


def _overshoot(query: Query) -> float:
    """Where the query's own span ends, in lengths of its video."""
    return max(query.spans[0]) / _end(query)


def _outside_seconds(query: Query) -> float:
    return max(-min(query.spans[0]), max(query.spans[0]) - _end(query))


def _clipped(span: Span, end: float) -> Span:
    return max(span[0], 0.0), min(span[1], end)


def _describe(query: Query) -> str:
    start, end = query.spans[0]
    length = "" if query.duration is None else f" in a video of {query.duration:g} s"
    # The rounded times alone may not show what is wrong.
    if start < 0:
        length += f", {-start:.3g} s before it starts"
    elif start < _end(query) < end:
        length += f", {end - _end(query):.3g} s past its end"
    return f"{query.where or query.id}: {start:g} to {end:g}{length}"


def _stop_if_mostly_faulty(
    queries: Sequence[Query], clipped: Sequence[Query], dropped: Sequence[Query]
) -> None:
    faulty = [*dropped, *(query for query in clipped if _overshoot(query) > _WELL_PAST)]
    if len(queries) < _FEW_ROWS and len(dropped) < len(queries):
        # In a tiny file, one or two sloppy rows are already most of them. Only wild times stop it.
        faulty = [query for query in faulty if _overshoot(query) > FAR_PAST]
    if 2 * len(faulty) <= len(queries):
        return
    typical = statistics.median(map(_overshoot, faulty))
    if typical > 100:
        cause = "The times look like milliseconds; they must be seconds."
    elif typical > FAR_PAST:
        cause = "The times look like frame numbers or milliseconds; they must be seconds."
    elif typical > 1:
        cause = "The times may be frame numbers, or `duration` may not be the whole video's."
    else:
        cause = "Start and end may be swapped, or `end` may hold the moment's length."
    raise InputError(
        f"{len(faulty)} of {len(queries)} moments do not fit their video "
        f"({_describe(faulty[0])}). {cause}"
    )

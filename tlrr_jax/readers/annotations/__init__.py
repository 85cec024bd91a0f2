"""Annotations of any format we accept, recognised by content."""

import dataclasses
import logging
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from tlrr_jax.errors import InputError
from tlrr_jax.readers import names, text_files
from tlrr_jax.readers.annotations import benchmark_formats as formats
from tlrr_jax.readers.annotations import folders
from tlrr_jax.readers.annotations.one_file import Reader
from tlrr_jax.readers.annotations.timecode import ClockOf
from tlrr_jax.readers.columns import parse_mapping
from tlrr_jax.records import Query

_log = logging.getLogger(__name__)


def read(
    path: Path,
    *,
    durations: Path | None = None,
    videos: Collection[str] = (),
    columns: str | None = None,
    clock_of: ClockOf | None = None,
    keep_wrong: bool = False,
) -> list[Query]:
    """A file's or folder's queries as written, unclipped and in order.

    Ids are `FILE/VIDEO/k`: the file's name without its extension, the video, and how many of
    that video's queries come before it in the file.

    Args:
        durations: a Charades CSV or another annotation file. It overrides what `path` says.
        videos: ids known to exist.
        columns: which of the file's columns are ours, as in `query=Behavior,start=In`.
        clock_of: each video's frame rate and start, without which timecode is refused.
        keep_wrong: also give the rows that are marked wrong. `true_only` takes them out.
    """
    reader = Reader(videos, parse_mapping(columns), clock_of, durations is None, path.is_dir())
    queries = folders.read(path, reader) if reader.is_folder else reader(path)
    check_distinct(queries)
    if not keep_wrong:
        queries = true_only(queries, path)
    if durations is None:
        return queries
    by_video = read_durations(durations)
    find = names.Finder(by_video)
    matches = {video: find(video) for video in {query.video for query in queries}}
    return [
        dataclasses.replace(query, duration=by_video[match])
        if (match := matches[query.video])
        else query
        for query in queries
    ]


def true_only(queries: Sequence[Query], place: object) -> list[Query]:
    """Without the moments that are marked wrong. Of several rows of one moment, the last counts."""
    if all(query.correct for query in queries):
        return list(queries)
    last = {(q.video, q.sentence, q.spans[0]): q.correct for q in queries}
    wrong = {moment for moment, is_correct in last.items() if not is_correct}
    kept = [
        dataclasses.replace(
            q, spans=tuple(span for span in q.spans if (q.video, q.sentence, span) not in wrong)
        )
        for q in queries
        if q.correct and (q.video, q.sentence, q.spans[0]) not in wrong
    ]
    if not kept:
        raise InputError(f"{place}: every row is marked as wrong or not found, so none is true.")
    count = f"{len(queries) - len(kept)} of {len(queries)}"
    _log.info("%s rows of %s are marked as wrong or not found.", count, place)
    return kept


def rejected(queries: Sequence[Query]) -> list[Query]:
    """The rows that a person marked wrong, each with only its own span."""
    marked = (query for query in queries if not (query.correct or query.unreviewed))
    return [dataclasses.replace(query, spans=query.spans[:1]) for query in marked]


def read_durations(path: Path) -> dict[str, float]:
    if path.suffix.lower() == ".csv":
        text = text_files.read_text(path)
        if formats.is_charades_table(text):
            return formats.charades_durations(text, path)
    by_video = {query.video: query.duration for query in read(path) if query.duration is not None}
    if not by_video:
        raise InputError(f"{path} gives no video's duration.")
    return by_video


def check_distinct(queries: Iterable[Query]) -> None:
    first: dict[str, Query] = {}
    for query in queries:
        if (other := first.setdefault(query.id, query)) is not query:
            raise InputError(
                f"{other.where} and {query.where} have the same id, {query.id!r}. "
                "Remove the repeated row, or give the files different names."
            )

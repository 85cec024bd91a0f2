"""Users' own annotations: a row per moment, with `video`, `start`, `end` and `query`."""

import dataclasses
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from tlrr_jax import limits
from tlrr_jax.errors import InputError
from tlrr_jax.readers import cells, names
from tlrr_jax.readers.annotations import timecode
from tlrr_jax.readers.tables import Row, Table
from tlrr_jax.readers.text_files import shown
from tlrr_jax.records import TRAIN, VAL, Query, Span

REQUIRED = ("video", "start", "end", "query")
SPLIT_NAMES = {"training": TRAIN, "validation": VAL, "valid": VAL, "dev": VAL}
_TIMES = ("start", "end", "duration")
_SPLIT_NAME = re.compile(r"\w[\w .+-]{0,63}")  # It becomes the name of a predictions file.


class Numbering:
    """Gives a file's queries their ids, `FILE/VIDEO/k`."""

    def __init__(self, file_name: str) -> None:
        self._file_name = file_name
        self._counts: Counter[str] = Counter()

    def __call__(self, video: str, stated: object = None) -> str:
        """An id that the row states is kept, so that it survives `split` and `export`."""
        self._counts[video] += 1
        if isinstance(stated, str):
            head, _, number = stated.rpartition("/")
            if number.isdigit() and head.endswith(f"/{video}"):
                return stated
        return f"{self._file_name}/{video}/{self._counts[video] - 1}"


def read(
    table: Table,
    file_name: str,
    videos: Iterable[str] = (),
    clock_of: timecode.ClockOf | None = None,
) -> list[Query]:
    """`videos` are ids known to exist: no two of them are taken for names of one video."""
    marks = decimal_marks(table)
    # `locate` writes a row without times for a sentence that it found nowhere.
    rows = [row for row in table.rows if "start" in row.values or is_correct(row.values, row.where)]
    known = set(videos)
    given = [cells.text(row.values.get("video"), row.where, "video") for row in rows]
    name_of = names.video_names(given, known)
    written = [name_of[cell] for cell in given]
    fullest = _fullest_names(written, known | set(map(names.video_name, known)))
    number = Numbering(file_name)
    queries = [
        _query(timecode.in_seconds(row, video, clock_of), fullest[video], number, marks, table)
        for row, video in zip(rows, written, strict=True)
    ]
    if _are_moment_lengths(queries):
        queries = [dataclasses.replace(query, duration=None) for query in queries]
    shared = _share_spans(_share_durations(queries))
    return [
        dataclasses.replace(query, spans=span_list(row.values["spans"], row.where, query.spans[0]))
        if isinstance(row.values.get("spans"), list)
        else query
        for query, row in zip(shared, rows, strict=True)
    ]


def is_correct(values: Mapping[str, Any], where: str) -> bool:
    """A person's `correct` outranks the `found` that `locate` wrote. With neither, yes."""
    for name in ("correct", "found"):
        if values.get(name) is not None:
            return cells.yes_or_no(values[name], where, name)
    return True


def is_unreviewed(values: Mapping[str, Any], where: str) -> bool:
    return values.get("correct") is None and not is_correct(values, where)


def decimal_marks(table: Table) -> set[str]:
    """The marks in the table's times. If they show none, `;` between columns means a comma."""
    marks = cells.decimal_marks(row.values.get(name) for row in table.rows for name in _TIMES)
    return marks or ({","} if table.delimiter == ";" else {"."})


def span_of(row: Row, marks: set[str]) -> Span:
    start = cells.seconds(row.values.get("start"), row.where, "start", marks)
    return start, cells.seconds(row.values.get("end"), row.where, "end", marks)


def to_json_lines(queries: Iterable[Query]) -> str:
    """Rows that `read` turns back into the same queries."""
    rows = (
        {
            "id": query.id,
            "video": query.video,
            "start": query.spans[0][0],
            "end": query.spans[0][1],
            "query": query.sentence,
            "duration": query.duration,
            "split": query.split,
            "spans": query.spans,
        }
        | ({} if query.correct else {"correct": False})
        for query in queries
    )
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def span(value: Any, where: str) -> Span:
    if not isinstance(value, list) or len(value) != 2:
        raise InputError(f"{where}: {shown(value)} is not a pair [start, end].")
    return cells.seconds(value[0], where, "start"), cells.seconds(value[1], where, "end")


def span_list(values: Any, where: str, first: Span | None = None) -> tuple[Span, ...]:
    if not isinstance(values, list) or not 0 < len(values) <= limits.SPANS_PER_QUERY:
        raise InputError(
            f"{where}: {shown(values)} is not a list of 1 to {limits.SPANS_PER_QUERY:,} spans."
        )
    spans = tuple(span(value, where) for value in values)
    if first is None or first == spans[0]:
        return spans
    return tuple(dict.fromkeys((first, *spans)))


def _query(row: Row, video: str, number: Numbering, marks: set[str], table: Table) -> Query:
    values, where = row.values, row.where
    start, end = span_of(row, marks)
    times = {"start": start, "end": end}
    # A point in time has length 0, and `duration` may yet turn out to be the moment's length.
    if "duration" in values and (
        start != end or cells.seconds(values["duration"], where, "duration", marks)
    ):
        times["duration"] = cells.duration(values["duration"], where, marks)
    suspect = [name for name, time in times.items() if cells.may_be_minutes(values[name], time)]
    warning = _minutes_warning(row, suspect[0], times[suspect[0]], table) if suspect else ""
    if table.letters and all(name in suspect or times.get(name) == 0 for name in _TIMES):
        raise InputError(warning)  # The duration is misread too, so no later check would notice.
    return Query(
        id=number(video, values.get("id")),
        video=video,
        sentence=cells.text(values.get("query"), where, "query"),
        spans=((start, end),),
        duration=times.get("duration"),
        split=_split(values["split"], where) if "split" in values else None,
        correct=is_correct(values, where),
        unreviewed=is_unreviewed(values, where),
        fingerprint=str(values.get("fingerprint") or "").strip(),
        where=where,
        time_warning=warning or values.get(timecode.WARNING, ""),
    )


def _minutes_warning(row: Row, name: str, seconds: float, table: Table) -> str:
    hours, minutes = divmod(int(seconds) // 60, 60)
    cell = f", cell {table.letters[name]}{row.where.split()[-1]}" if table.letters else ""
    return (
        f"{row.where}{cell}: {name} is stored as {hours} h {minutes} min. Spreadsheets take a "
        f"typed {hours}:{minutes:02} for hours and minutes. Write it in seconds, or as "
        f"0:{hours:02}:{minutes:02}."
    )


def _split(value: object, where: str) -> str:
    name = cells.text(value, where, "split").lower()
    if not _SPLIT_NAME.fullmatch(name):
        raise InputError(f"{where}: the split {shown(value)} needs a name of letters and digits.")
    return SPLIT_NAMES.get(name, name)


def _fullest_names(written: Iterable[str], known: set[str]) -> dict[str, str]:
    """`a` is `videos/a` in a file that has both, unless it also has `other/a` or both exist."""
    groups = defaultdict(list)
    for name in dict.fromkeys(written):
        groups[name.rpartition("/")[2]].append(name)
    fullest: dict[str, str] = {}
    for group in groups.values():
        longest = max(group, key=len)
        same = all(names.may_be_same(name, longest) for name in group)
        same &= len(known.intersection(group)) < 2
        fullest |= {name: longest if same else name for name in group}
    return fullest


def _are_moment_lengths(queries: list[Query]) -> bool:
    """Whether `duration` is end less start, as most annotation tools write it.

    A row that starts at 0 fits either meaning, unless its video has other such rows.
    """
    votes, by_video = 0, dict[str, float]()
    for query in queries:
        if (stated := query.duration) is None:
            continue
        (start, end), rounding = query.spans[0], 0.5 if stated.is_integer() else 0.11
        if abs(stated - (end - start)) > rounding:
            votes -= 1
        elif end - stated > rounding or abs(by_video.setdefault(query.video, stated) - stated) > 1:
            votes += 1
    return votes > 0


def _share_durations(queries: list[Query]) -> list[Query]:
    """A video's duration need only be on one of its rows."""
    stated: dict[str, Query] = {}
    for query in queries:
        if query.duration is not None:
            first = stated.setdefault(query.video, query)
            if abs(query.duration - (first.duration or 0)) > 1:
                raise InputError(
                    f"{query.where}: {query.video!r} lasts {query.duration:g} s here and "
                    f"{first.duration:g} s at {first.where}. `duration` is the whole video's."
                )
    return [
        dataclasses.replace(query, duration=stated[query.video].duration)
        if query.video in stated and query.duration != stated[query.video].duration
        else query
        for query in queries
    ]


def _share_spans(queries: list[Query]) -> list[Query]:
    """Rows with the same video and sentence share their spans. A train row gets only train's."""
    groups: dict[tuple[str, str], dict[Span, bool]] = defaultdict(dict)
    for query in queries:
        group = groups[query.video, query.sentence]
        group[query.spans[0]] = group.get(query.spans[0], False) or query.split == TRAIN
        if len(group) > limits.SPANS_PER_QUERY:
            raise InputError(
                f"{query.where}: one video and sentence have more than the limit of "
                f"{limits.SPANS_PER_QUERY:,} moments."
            )

    def shared(query: Query) -> Query:
        group = groups[query.video, query.sentence]
        if len(group) == 1:
            return query
        known = (span for span, trained in group.items() if trained or query.split != TRAIN)
        spans = tuple(dict.fromkeys((*query.spans, *known)))
        return query if spans == query.spans else dataclasses.replace(query, spans=spans)

    return list(map(shared, queries))

"""Which column of a header is which: by the names that tools give them, or as the user maps it."""

import dataclasses
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tlrr_jax.errors import InputError, unknown
from tlrr_jax.readers.text_files import shown

# Each column's names, surest first. Two names of one rank in a header are ambiguous.
_NAMES = {
    "video": (
        "video",
        "videoid vid videoname videofile videopath file filename path",
        "vidname mediafile mediafilename youtubeid videouid clipid clipname",
        "mediafilepath filepath media clip",
    ),
    "start": (
        "start",
        "starttime begin from",
        "begintime starttimestamp timestart tstart onset in inpoint starttimecode timecodein",
    ),
    "end": (
        "end",
        "endtime stop to",
        "stoptime stoptimestamp endtimestamp timeend tend offset out outpoint endtimecode "
        "timecodeout",
    ),
    "span": ("span", "ts timestamp segment"),
    "query": (
        "query",
        "sentence caption description text",
        "narration desc annotation behavior behaviour",
        "action activity event label markername",
    ),
    # A bare `duration` is often the moment's, so names that say "the video's" come first.
    "duration": (
        "videoduration",
        "mediaduration videolength",
        "totallength",
        "totalduration",
        "duration",
    ),
    "split": ("split",),
    "score": ("score", "confidence"),
    "verb": ("verb", "verbs lemma lemmas words"),
    "noun": ("noun", "nouns lemma lemmas words"),
}
_RANKS = {
    column: {name: rank for rank, names in enumerate(ranked) for name in names.split()}
    for column, ranked in _NAMES.items()
}
_TIMES = ("start", "end", "duration")
_MAPPABLE = ("video", "start", "end", "span", "query", "duration", "split", "correct", "found")
_MILLISECONDS = ("ms", "msec", "millis", "milliseconds")
_UNITS = rf"s|secs?|seconds?|ss\.msec|hh:mm:ss(?:\.ms)?|{'|'.join(_MILLISECONDS)}"
_UNIT = re.compile(rf"[ _(\[-]({_UNITS})[)\]]?$")
_NOT_SECONDS = re.compile(r"(?<![a-z])(frames?|min|minutes)(?![a-z])")
_ELAN_BEGIN = re.compile(r"begin time - ", re.IGNORECASE)
_ELAN_OWN = re.compile(r"(begin time|end time|duration) - |file( path)?$", re.IGNORECASE)


class Header(NamedTuple):
    """A header row, with the wanted columns under our names."""

    names: list[str]
    written: dict[str, str]  # What the file calls each wanted column that it has.
    in_milliseconds: list[str]
    rivals: list[str]  # Less likely columns for `query`, as written.

    @property
    def is_of_elan(self) -> bool:
        return _ELAN_BEGIN.match(self.written.get("start", "")) is not None


@dataclasses.dataclass(frozen=True)
class Columns:
    """The columns to look for. `mapping` names the file's own; "" there means it has none."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    mapping: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def missing(self, cells: Sequence[Any]) -> list[str]:
        """The required columns that these cells do not name."""
        names = list(map(_parse, cells))
        return [column for column in self.required if not self._candidates(column, names)]

    def header(self, cells: Sequence[Any], where: str) -> Header:
        given = list(map(_parse, cells))
        header = Header([name.written for name in given], {}, [], [])
        for column in dict.fromkeys([*self.required, *self.optional]):
            candidates = self._candidates(column, given)
            if not candidates and self.mapping.get(column):
                raise InputError(
                    f"{where}: no column is called {self.mapping[column]!r}. {found(cells)}"
                )
            if not candidates:
                continue
            best = _only_best(column, candidates, given, where)
            header.written[column] = given[best].written
            header.names[best] = column
            if column in _TIMES and given[best].unit in _MILLISECONDS:
                header.in_milliseconds.append(column)
            if column in _TIMES and (unit := _NOT_SECONDS.search(given[best].written.casefold())):
                raise InputError(
                    f"{where}: {given[best].written!r} counts {unit[1]}, but times must be "
                    "seconds, milliseconds or timecode."
                )
            if column == "query" and given[best].plain != column:
                header.rivals.extend(given[k].written for k in candidates if k != best)
        # A column that only bears one of our names, and was not chosen, must not pass for it.
        for k, name in enumerate(header.names):
            is_ours = name in (*self.required, *self.optional)
            if is_ours and header.written.get(name) != given[k].written:
                header.names[k] = ""
        return header

    def _candidates(self, column: str, names: Sequence["_Name"]) -> dict[int, tuple[bool, int]]:
        """By position, how unlikely each name is to be this column."""
        if (mapped := self.mapping.get(column)) is not None:
            return _called(mapped, names)
        taken = {k for other in self.mapping.values() for k in _called(other, names)}
        ranks = _RANKS.get(column, {column: 0})
        candidates = {
            k: (name.unit in _MILLISECONDS, ranks[name.plain])
            for k, name in enumerate(names)
            if name.plain in ranks and k not in taken
        }
        if column == "query" and any(name.plain == "observationid" for name in names):
            # BORIS's `Description` is of the whole observation.
            return {k: v for k, v in candidates.items() if names[k].plain != "description"}
        if column == "query" and any(_ELAN_BEGIN.match(name.written) for name in names):
            # ELAN heads a column with its tier's name, which can be anything.
            tiers = (k for k, name in enumerate(names) if not _ELAN_OWN.match(name.written))
            return {k: (False, 0) for k in tiers if names[k].written and k not in taken}
        return candidates


def parse_mapping(text: str | None) -> dict[str, str]:
    """`query=Behavior,start=In`, as `data.columns` and `--columns` take it."""
    mapping = {}
    for item in re.split(r",(?=\s*\w+\s*=)", text) if text else ():
        column, equals, written = (part.strip() for part in item.partition("="))
        if not equals:
            raise InputError(f"Map columns as in query=Behavior,start=In, not as {shown(item)}.")
        if column.lower() not in _MAPPABLE:
            raise unknown("column", column, _MAPPABLE)
        mapping[column.lower()] = written
    return mapping


def named(cells: Sequence[Any], wanted: Sequence[str]) -> int:
    """How many of the wanted columns these cells name."""
    return len(wanted) - len(Columns(wanted).missing(cells))


def found(cells: Sequence[Any]) -> str:
    """For a refusal: the columns that the file does have."""
    filled = [shown(name.written) for name in map(_parse, cells) if name.written]
    return f"Columns found: {', '.join(filled[:40])}{', ...' if len(filled) > 40 else ''}."


class _Name(NamedTuple):
    """`Start time (s)` is `starttime`, in `s`."""

    written: str
    plain: str
    unit: str


def _parse(cell: object) -> _Name:
    written = "" if cell is None else str(cell).strip()
    text = unicodedata.normalize("NFKC", written).casefold()
    unit = _UNIT.search(text)
    plain = re.sub(r"[\W_]+", "", text[: unit.start()] if unit else text)
    return _Name(written, plain, unit[1] if unit else "")


def _called(mapped: str, names: Sequence[_Name]) -> dict[int, tuple[bool, int]]:
    """The names that a mapping means: as written or, failing that, in any case or spacing."""
    wanted = _parse(mapped)
    exact = [k for k, name in enumerate(names) if name.written == mapped]
    loose = [k for k, name in enumerate(names) if name.plain and name.plain == wanted.plain]
    return {k: (names[k].unit != wanted.unit, 0) for k in (exact or loose) if mapped}


def _only_best(
    column: str, candidates: Mapping[int, tuple[bool, int]], names: Sequence[_Name], where: str
) -> int:
    best = [k for k, rank in candidates.items() if rank == min(candidates.values())]
    # ELAN can write one time in several notations.
    is_one_time = len({names[k].plain for k in best}) == 1 and all(names[k].unit for k in best)
    if len(best) > 1 and not (is_one_time and len({names[k].unit for k in best}) == len(best)):
        raise ambiguous(where, column, [names[k].written for k in best])
    return best[0]


class ColumnError(InputError):
    """It is not known which column is which. The user can rename or map them."""


def ambiguous(where: str, column: str, written: Sequence[str]) -> ColumnError:
    both = " and ".join(map(shown, written))
    return ColumnError(f"{where}: {both} could each be the {column!r} column. Rename one.")

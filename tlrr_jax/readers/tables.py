"""Named columns from tables as people save them: CSV of any usual kind, .xlsx, or JSON objects."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, islice
from pathlib import Path
from typing import Any

from tlrr_jax import limits
from tlrr_jax.errors import InputError
from tlrr_jax.readers import delimited, text_files, workbooks
from tlrr_jax.readers.workbooks import Cells

SUFFIXES = (".csv", ".json", ".jsonl", ".tsv", ".xlsx")

_SYNONYMS = {
    "video": ("videoid", "vid", "videoname", "videofile", "videopath", "file", "filename", "path"),
    "start": ("starttime", "begin", "from"),
    "end": ("endtime", "stop", "to"),
    "query": ("sentence", "caption", "description", "text"),
    "duration": ("videoduration",),
    "score": ("confidence",),
    "verb": ("verbs", "lemma", "lemmas", "words"),
    "noun": ("nouns", "lemma", "lemmas", "words"),
}

Content = str | bytes  # A file's text, or a workbook's bytes.


class NoHeaderError(InputError):
    """No row names the columns that were asked for."""


@dataclasses.dataclass(frozen=True)
class Row:
    where: str  # File and row, for messages.
    # By column name. Blank cells are left out. Text, but workbooks and JSON keep their types.
    values: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Table:
    rows: list[Row]
    columns: Sequence[str] = ()
    delimiter: str | None = None
    cells: dict[str, str] = dataclasses.field(default_factory=dict)  # A workbook's column letters.


def load(path: Path) -> Content:
    data = text_files.read_bytes(path)
    return data if workbooks.is_workbook(data) else text_files.decode(data, path)


def read(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    return parse(load(path), path, required, optional)


def parse(
    content: Content, path: Path, required: Sequence[str], optional: Sequence[str] = ()
) -> Table:
    """The rows under the first header that has the `required` columns, in any case or order.

    Wanted columns are keyed as asked for. Of the others `id` is kept, and of JSON, all.
    """
    if isinstance(content, bytes):
        return _from_workbook(content, path, required, optional)
    if text_files.is_json(content):
        return from_objects(text_files.parse_json(content, path), required, optional)
    return _from_text(content, path, required, optional)


def filled_cells(content: Content, path: Path) -> list[Any]:
    """A workbook's filled cells, or a text's filled lines, less those that start with `#`."""
    if isinstance(content, bytes):
        sheets = workbooks.sheets(content, path)
        found = [cell for _, rows in sheets for _, row in rows for cell in row]
    else:
        found = content.split("\n")
    return [cell for cell in found if cell is not None and str(cell).strip()[:1] not in ("", "#")]


def named(cells: Sequence[Any], wanted: Sequence[str]) -> int:
    """How many of the wanted columns these cells name."""
    plain = set(map(_plain, cells))
    return sum(not plain.isdisjoint((name, *_SYNONYMS.get(name, ()))) for name in wanted)


def from_objects(
    objects: Iterable[tuple[str, dict[str, Any]]], required: Sequence[str], optional: Sequence[str]
) -> Table:
    rows = []
    known: dict[tuple[str, ...], list[str]] = {}
    for where, item in objects:
        keys = tuple(item)
        if keys not in known:
            known[keys] = _column_names(keys, [*required, *optional], where)
            if missing := [name for name in required if name not in known[keys]]:
                raise InputError(f"{where}: has no {', '.join(map(repr, missing))}.")
        rows.append(_row(where, known[keys], item.values()))
    return Table(rows, next(iter(known.values()), ()))


def _from_text(text: str, path: Path, required: Sequence[str], optional: Sequence[str]) -> Table:
    delimiter, rows = delimited.read(text, path, lambda line: named(line, required) / len(required))
    if (names := _find_header(rows, required, optional, f"{path}:")) is None:
        raise _no_header(path, required, text.lstrip().partition("\n")[0])
    return Table(
        _body(rows, names, [*required, *optional], f"{path}:", delimiter), names, delimiter
    )


def _from_workbook(
    data: bytes, path: Path, required: Sequence[str], optional: Sequence[str]
) -> Table:
    found = {}
    for title, rows in workbooks.sheets(data, path):
        place = f"{path}, sheet {title!r}, row "
        if names := _find_header(rows, required, optional, place):
            body = _body(rows, names, [*required, *optional], place)
            found[title] = Table(body, names, cells=workbooks.column_letters(names))
    if not found:
        raise _no_header(path, required)
    filled = [title for title, table in found.items() if table.rows] or list(found)[:1]
    if len(filled) > 1:
        raise InputError(f"{path}: the sheets {filled} all hold such rows. Keep one of them.")
    return found[filled[0]]


def _find_header(
    rows: Iterator[Cells], required: Sequence[str], optional: Sequence[str], place: str
) -> list[str] | None:
    """Consumes the rows up to the header, and gives its column names."""
    for number, cells in islice(rows, limits.ROWS_ABOVE_HEADER + 1):
        _check_columns(cells, place, number)
        if named(cells, required) == len(required):
            return _column_names(cells, [*required, *optional], f"{place}{number}")
    return None


def _check_columns(cells: Sequence[Any], place: str, number: int) -> None:
    if len(cells) > limits.COLUMNS:
        raise InputError(f"{place}{number}: more than the limit of {limits.COLUMNS:,} columns.")


def _column_names(header: Sequence[Any], wanted: Sequence[str], where: str) -> list[str]:
    names = ["" if cell is None else str(cell).strip() for cell in header]
    plain = list(map(_plain, names))
    for name in wanted:
        matches = [k for k, cell in enumerate(plain) if cell == name] or [
            k for k, cell in enumerate(plain) if cell in _SYNONYMS.get(name, ())
        ]
        if len(matches) > 1:
            both = " and ".join(repr(names[k]) for k in matches)
            raise InputError(f"{where}: {both} could each be the {name!r} column. Rename one.")
        if matches:
            names[matches[0]] = name
    return names


def _plain(cell: object) -> str:
    """`Start time (s)` as `starttime`."""
    text = "" if cell is None else str(cell).casefold().strip()
    return re.sub(r"[\W_]+", "", re.sub(r"[ _(\[](s|secs?|seconds)[)\]]?$", "", text))


def _body(
    rows: Iterable[Cells], names: list[str], wanted: Sequence[str], place: str, delimiter: str = ""
) -> list[Row]:
    body, kept = [], [name in (*wanted, "id") for name in names]
    for number, cells in rows:
        _check_columns(cells, place, number)
        if delimiter and any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(
                f"{place}{number}: has {len(cells)} cells under a header of {len(names)}. "
                f"Put quotation marks around values that contain {delimiter!r}."
            )
        row = _row(f"{place}{number}", compress(names, kept), compress(cells, kept))
        if row.values:
            body.append(row)
        if len(body) > limits.ROWS:
            raise InputError(f"{row.where}: more than the limit of {limits.ROWS:,} rows.")
    return body


def _row(where: str, names: Iterable[str], cells: Iterable[Any]) -> Row:
    trimmed = (cell.strip() if isinstance(cell, str) else cell for cell in cells)
    pairs = zip(names, trimmed, strict=False)
    return Row(where, {name: cell for name, cell in pairs if cell is not None and cell != ""})


def _no_header(path: Path, required: Sequence[str], first_line: str = "") -> NoHeaderError:
    begins = f" It begins {text_files.shown(first_line)}." if first_line else ""
    return NoHeaderError(
        f"{path} has no header row with the columns {', '.join(required)}.{begins}"
    )

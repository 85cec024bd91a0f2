"""Named columns from tables as people save them: CSV of any usual kind, .xlsx, or JSON objects."""

import csv
import dataclasses
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, islice
from pathlib import Path
from typing import Any

from tlrr_jax import limits
from tlrr_jax.errors import InputError
from tlrr_jax.readers import text_files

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

_DELIMITERS = "\t;,|"  # Tabs come first, so that a lone column of sentences keeps its commas.
_TOP_CHARACTERS, _TOP_LINES = 200_000, 500
_WORKBOOK_OPENINGS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # Of .xlsx, and of the older .xls.

Content = str | bytes  # A file's text, or a workbook's bytes.
NumberedRow = tuple[int, Sequence[Any]]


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
    letters: dict[str, str] = dataclasses.field(default_factory=dict)  # Of a workbook's columns.


def load(path: Path) -> Content:
    data = text_files.read_bytes(path)
    return data if data.startswith(_WORKBOOK_OPENINGS) else text_files.decode(data, path)


def read(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    return parse(load(path), path, required, optional)


def parse(
    content: Content, path: Path, required: Sequence[str], optional: Sequence[str] = ()
) -> Table:
    """The rows under the first header that has the `required` columns, in any case or order.

    A column that was asked for gets that name, whichever synonym the file uses. Of the other
    columns, a table keeps only `id`, and JSON keeps all.
    """
    if isinstance(content, bytes):
        return _from_workbook(content, path, required, optional)
    if text_files.is_json(content):
        return from_objects(text_files.parse_json(content, path), required, optional)
    return _from_text(content, path, required, optional)


def filled_cells(content: Content, path: Path) -> list[Any]:
    """A workbook's filled cells, or a text's filled lines, less those that start with `#`."""
    if isinstance(content, bytes):
        sheets = _sheets(content, path)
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
    names_by_keys: dict[tuple[str, ...], list[str]] = {}
    for where, item in objects:
        keys = tuple(item)
        if keys not in names_by_keys:
            names_by_keys[keys] = _column_names(keys, [*required, *optional], where)
            if missing := [name for name in required if name not in names_by_keys[keys]]:
                raise InputError(f"{where}: has no {', '.join(map(repr, missing))}.")
        rows.append(_row(where, names_by_keys[keys], item.values()))
    return Table(rows, next(iter(names_by_keys.values()), ()))


def _from_text(text: str, path: Path, required: Sequence[str], optional: Sequence[str]) -> Table:
    delimiter, rows = _delimited_rows(text, path, required)
    if (names := _find_header(rows, required, optional, f"{path}:")) is None:
        raise _no_header(path, required, text.lstrip().partition("\n")[0])
    return Table(
        _body(rows, names, [*required, *optional], f"{path}:", delimiter), names, delimiter
    )


def _delimited_rows(
    text: str, path: Path, required: Sequence[str]
) -> tuple[str, Iterator[NumberedRow]]:
    """The delimiter, and each row's line number and cells.

    Nothing is guessed: the delimiter is the mark between the header's names. Sniffers, CleverCSV
    among them, are misled by titles and decimal commas.
    """
    lines = text[:_TOP_CHARACTERS].split("\n")[:_TOP_LINES]
    # A line break within a header's cell leaves only some of the names on each line.
    for least in (len(required), len(required) / 2):
        for above, line in enumerate(lines):
            if marks := [
                mark for mark in _DELIMITERS if named(line.split(mark), required) >= least
            ]:
                delimiter = max(marks, key=line.count)
                return delimiter, _csv_rows(text, delimiter, above, path)
    return _DELIMITERS[0], iter(())


def _csv_rows(text: str, delimiter: str, above: int, path: Path) -> Iterator[NumberedRow]:
    """Faulty quoting is an error, except in the `above` lines of title before the header."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        number = reader.line_num + 1
        try:
            yield number, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if number > above:
                raise InputError(
                    f"{path}:{number}: not valid CSV ({error}). Check its quotation marks."
                ) from None


def _sheets(data: bytes, path: Path) -> Iterator[tuple[str, Iterator[NumberedRow]]]:
    """Each sheet's title and rows, streamed: a stray cell far from the others costs no memory."""
    import openpyxl

    def unreadable(error: Exception) -> InputError:
        return InputError(
            f"{path} is not a readable .xlsx workbook ({error}). If it is .xls, .ods or .numbers, "
            "or has a password, save it as plain .xlsx."
        )

    def rows(sheet: Any) -> Iterator[NumberedRow]:
        sheet.reset_dimensions()  # Many programs state them wrongly.
        try:
            cells = islice(sheet.iter_rows(values_only=True), 2 * limits.ROWS)
            yield from enumerate((row[: limits.COLUMNS] for row in cells), 1)
        except Exception as error:  # openpyxl lets every parser's errors through.
            raise unreadable(error) from None

    try:
        unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
        if unpacked > limits.FILE_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {limits.FILE_BYTES >> 20} MiB")
        with warnings.catch_warnings(action="ignore"):  # About styles, which we do not read.
            workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    except Exception as error:
        raise unreadable(error) from None
    return ((sheet.title, rows(sheet)) for sheet in workbook.worksheets)


def _from_workbook(
    data: bytes, path: Path, required: Sequence[str], optional: Sequence[str]
) -> Table:
    from openpyxl.utils import get_column_letter

    found = {}
    for title, rows in _sheets(data, path):
        place = f"{path}, sheet {title!r}, row "
        if names := _find_header(rows, required, optional, place):
            body = _body(rows, names, [*required, *optional], place)
            letters = {name: get_column_letter(k) for k, name in enumerate(names, 1)}
            found[title] = Table(body, names, letters=letters)
    if not found:
        raise _no_header(path, required)
    filled = [title for title, table in found.items() if table.rows] or list(found)[:1]
    if len(filled) > 1:
        raise InputError(f"{path}: the sheets {filled} all hold such rows. Keep one of them.")
    return found[filled[0]]


def _find_header(
    rows: Iterator[NumberedRow], required: Sequence[str], optional: Sequence[str], place: str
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
    rows: Iterable[NumberedRow],
    names: list[str],
    wanted: Sequence[str],
    place: str,
    delimiter: str = "",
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

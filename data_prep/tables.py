"""Tables as people save them: CSV with any usual delimiter, .xlsx, or JSON objects."""

import csv
import dataclasses
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tlrr_jax.data_prep import limits, text_files
from tlrr_jax.errors import InputError

WORKBOOK = b"PK\x03\x04"

# Tabs come first, so that a lone column of sentences keeps its commas.
_DELIMITERS = "\t;,|"
_ROWS_ABOVE_HEADER = 50
_SYNONYMS = {
    "video": ("videoid", "vid", "videoname", "videofile", "videopath", "file", "filename", "path"),
    "start": ("starttime", "begin", "from"),
    "end": ("endtime", "stop", "to"),
    "query": ("sentence", "caption", "description", "text"),
    "duration": ("videoduration",),
}

Cells = tuple[int, Sequence[Any]]  # A row's number, and its values.


@dataclasses.dataclass(frozen=True)
class Row:
    where: str  # File and row, for messages.
    # By column name. Blank cells are left out. Text, but workbooks and JSON keep their types.
    values: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Table:
    rows: list[Row]
    delimiter: str | None = None
    cells: dict[str, str] = dataclasses.field(default_factory=dict)  # A workbook's column letters.


def read(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """The rows under the first header that has the `required` columns, in any case or order.

    Wanted columns are keyed as asked for, and all others as the file names them.
    """
    data = text_files.read_bytes(path)
    if data.startswith(WORKBOOK):
        return from_workbook(data, path, required, optional)
    text = text_files.decode(data, path)
    if text_files.is_json(text):
        return from_objects(text_files.parse_json(text, path), required, optional)
    return from_text(text, path, required, optional)


def read_cells(path: Path) -> list[Any]:
    """A workbook's filled cells, or a text's filled lines, less those that start with `#`."""
    data = text_files.read_bytes(path)
    if data.startswith(WORKBOOK):
        found = [cell for _, rows in _sheets(data, path) for _, row in rows for cell in row]
    else:
        found = text_files.decode(data, path).split("\n")
    return [cell for cell in found if cell is not None and str(cell).strip()[:1] not in ("", "#")]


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
    return Table(rows)


def from_text(text: str, path: Path, required: Sequence[str], optional: Sequence[str]) -> Table:
    """The delimiter is the one that parts the header into the most columns."""
    headers = {}
    for delimiter in _DELIMITERS:
        rows = _csv_rows(text, delimiter, path, strict=False)
        if header := _find_header(rows, required, optional, f"{path}:"):
            headers[delimiter] = header
    if not headers:
        raise _no_header(path, required, text.lstrip().partition("\n")[0])
    delimiter = max(headers, key=lambda delimiter: len(headers[delimiter][1]))
    number, names = headers[delimiter]
    below = (row for row in _csv_rows(text, delimiter, path, strict=True) if row[0] > number)
    return Table(_body(below, names, f"{path}:", delimiter), delimiter)


def from_workbook(
    data: bytes, path: Path, required: Sequence[str], optional: Sequence[str]
) -> Table:
    from openpyxl.utils import get_column_letter

    found = {}
    for title, rows in _sheets(data, path):
        place = f"{path}, sheet {title!r}, row "
        if header := _find_header(rows, required, optional, place):
            letters = {name: get_column_letter(k) for k, name in enumerate(header[1], 1)}
            found[title] = Table(_body(rows, header[1], place), cells=letters)
    if not found:
        raise _no_header(path, required)
    filled = [title for title, table in found.items() if table.rows] or list(found)[:1]
    if len(filled) > 1:
        raise InputError(f"{path}: the sheets {filled} all hold such rows. Keep one of them.")
    return found[filled[0]]


def _csv_rows(text: str, delimiter: str, path: Path, *, strict: bool) -> Iterator[Cells]:
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(
                f"{path}:{number}: not valid CSV ({error}). Check its quotation marks."
            ) from None


def _sheets(data: bytes, path: Path) -> Iterator[tuple[str, Iterator[Cells]]]:
    import openpyxl

    def damaged(error: Exception) -> InputError:
        return InputError(f"{path} is not a readable .xlsx workbook: {error}")

    def rows(sheet: Any) -> Iterator[Cells]:
        sheet.reset_dimensions()  # Many programs state them wrongly.
        try:
            cells = itertools.islice(sheet.iter_rows(values_only=True), 2 * limits.ROWS)
            yield from enumerate((row[: limits.COLUMNS] for row in cells), 1)
        except Exception as error:  # openpyxl lets every parser's errors through.
            raise damaged(error) from None

    try:
        unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
        if unpacked > limits.FILE_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {limits.FILE_BYTES >> 20} MiB")
        with warnings.catch_warnings(action="ignore"):  # About styles, which we do not read.
            workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    except Exception as error:
        raise damaged(error) from None
    return ((sheet.title, rows(sheet)) for sheet in workbook.worksheets)


def _find_header(
    rows: Iterator[Cells], required: Sequence[str], optional: Sequence[str], place: str
) -> tuple[int, list[str]] | None:
    for number, cells in itertools.islice(rows, _ROWS_ABOVE_HEADER + 1):
        _check_columns(cells, place, number)
        plain = set(map(_plain, cells))
        if any(plain) and all(plain & {name, *_SYNONYMS.get(name, ())} for name in required):
            return number, _column_names(cells, [*required, *optional], f"{place}{number}")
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
    rows: Iterable[Cells], names: list[str], place: str, delimiter: str | None = None
) -> list[Row]:
    body = []
    for number, cells in rows:
        _check_columns(cells, place, number)
        if delimiter and any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(
                f"{place}{number}: has {len(cells)} cells under a header of {len(names)}. "
                f"Put quotation marks around values that contain {delimiter!r}."
            )
        row = _row(f"{place}{number}", names, cells)
        if row.values:
            body.append(row)
        if len(body) > limits.ROWS:
            raise InputError(f"{row.where}: more than the limit of {limits.ROWS:,} rows.")
    return body


def _row(where: str, names: Sequence[str], cells: Iterable[Any]) -> Row:
    trimmed = (cell.strip() if isinstance(cell, str) else cell for cell in cells)
    pairs = zip(names, trimmed, strict=False)
    return Row(where, {name: cell for name, cell in pairs if cell is not None and cell != ""})


def _no_header(path: Path, required: Sequence[str], first_line: str = "") -> InputError:
    begins = f" It begins {text_files.shown(first_line)}." if first_line else ""
    return InputError(f"{path} has no header row with the columns {', '.join(required)}.{begins}")

"""Named columns from tables as people save them: CSV of any usual kind, .xlsx, or JSON objects."""

import csv
import dataclasses
import io
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, islice
from pathlib import Path
from typing import Any

from tlrr_jax import limits
from tlrr_jax.errors import InputError
from tlrr_jax.readers import cells, columns, text_files
from tlrr_jax.readers.columns import Columns, Header

SUFFIXES = (".csv", ".json", ".jsonl", ".tsv", ".xlsx")

_DELIMITERS = "\t;,|"  # Tabs come first, so that a lone column of sentences keeps its commas.
_TOP_CHARACTERS, _TOP_LINES = 200_000, 500
_WORKBOOK_OPENINGS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # Of .xlsx, and of the older .xls.

Content = str | bytes  # A file's text, or a workbook's bytes.
NumberedRow = tuple[int, Sequence[Any]]


class NoHeaderError(columns.ColumnError):
    """No row names the columns that were asked for."""


@dataclasses.dataclass(frozen=True)
class Row:
    where: str  # File and row, for messages.
    # By column name. Blank cells are left out. Text, but workbooks and JSON keep their types.
    values: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Table:
    rows: list[Row]
    header: Header | None = None  # Of JSON, the first object's keys.
    delimiter: str | None = None
    letters: dict[str, str] = dataclasses.field(default_factory=dict)  # Of a workbook's columns.


def load(path: Path) -> Content:
    data = text_files.read_bytes(path)
    return data if data.startswith(_WORKBOOK_OPENINGS) else text_files.decode(data, path)


def read(path: Path, required: Sequence[str]) -> Table:
    return parse(load(path), path, Columns(required))


def parse(content: Content, path: Path, wanted: Columns) -> Table:
    """The rows under the first header that has the required columns, in any case or order.

    A wanted column gets our name, whatever the file calls it, and milliseconds become seconds.
    Of the other columns, a table keeps only `id` and the header's rivals, and JSON keeps all.
    """
    if isinstance(content, bytes):
        return _from_workbook(content, path, wanted)
    if text_files.is_json(content):
        return from_objects(text_files.parse_json(content, path), wanted)
    delimiter, rows = _delimited_rows(content, path, wanted)
    if (header := _find_header(rows, wanted, f"{path}:")) is None:
        raise _no_header(content, path, wanted)
    return Table(_body(rows, header, f"{path}:", delimiter), header, delimiter)


def top_rows(content: Content, path: Path) -> list[list[str]]:
    """The filled cells of the first rows, roughly parted: to describe a file that was not read."""
    rows: list[Sequence[Any]]
    if isinstance(content, bytes):
        sheets = _sheets(content, path)
        rows = [row for _, of_sheet in sheets for _, row in islice(of_sheet, _TOP_LINES)]
    else:
        rows = [line.split(max(_DELIMITERS, key=line.count)) for line in _top_lines(content)]
    texts = ([str(cell).strip(' "') for cell in row if cell is not None] for row in rows)
    return [filled for row in texts if (filled := list(filter(None, row))[: limits.COLUMNS])]


def filled_cells(content: Content, path: Path) -> list[Any]:
    """A workbook's filled cells, or a text's filled lines, less those that start with `#`."""
    if isinstance(content, bytes):
        sheets = _sheets(content, path)
        found = [cell for _, rows in sheets for _, row in rows for cell in row]
    else:
        found = content.split("\n")
    return [cell for cell in found if cell is not None and str(cell).strip()[:1] not in ("", "#")]


def from_objects(objects: Iterable[tuple[str, dict[str, Any]]], wanted: Columns) -> Table:
    rows = []
    headers: dict[tuple[str, ...], Header] = {}
    for where, item in objects:
        keys = tuple(item)
        if keys not in headers:
            if missing := wanted.missing(keys):
                raise NoHeaderError(
                    f"{where}: has no {_listed(missing, wanted)}. {columns.found(keys)}"
                )
            headers[keys] = wanted.header(keys, where)
        header = headers[keys]
        rows.append(_row(where, zip(header.names, item.values(), strict=True), header))
    return Table(rows, next(iter(headers.values()), None))


def _top_lines(text: str) -> list[str]:
    return text[:_TOP_CHARACTERS].split("\n")[:_TOP_LINES]


def _delimited_rows(text: str, path: Path, wanted: Columns) -> tuple[str, Iterator[NumberedRow]]:
    """The delimiter, and each row's line number and cells.

    Nothing is guessed: the delimiter is the mark between the header's names. Sniffers, CleverCSV
    among them, are misled by titles and decimal commas.
    """

    def lacking(line: str, mark: str) -> int:
        return len(wanted.missing([cell.strip(' "') for cell in line.split(mark)]))

    # A line break within a header's cell leaves only some of the names on each line.
    for most in (0, len(wanted.required) / 2):
        for above, line in enumerate(_top_lines(text)):
            if marks := [mark for mark in _DELIMITERS if lacking(line, mark) <= most]:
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
            stored = islice(sheet.iter_rows(values_only=True), 2 * limits.ROWS)
            yield from enumerate((row[: limits.COLUMNS] for row in stored), 1)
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


def _from_workbook(data: bytes, path: Path, wanted: Columns) -> Table:
    from openpyxl.utils import get_column_letter

    found = {}
    for title, rows in _sheets(data, path):
        place = f"{path}, sheet {title!r}, row "
        if header := _find_header(rows, wanted, place):
            letters = {name: get_column_letter(k) for k, name in enumerate(header.names, 1)}
            found[title] = Table(_body(rows, header, place), header, letters=letters)
    if not found:
        raise _no_header(data, path, wanted)
    filled = [title for title, table in found.items() if table.rows] or list(found)[:1]
    if len(filled) > 1:
        raise InputError(f"{path}: the sheets {filled} all hold such rows. Keep one of them.")
    return found[filled[0]]


def _find_header(rows: Iterator[NumberedRow], wanted: Columns, place: str) -> Header | None:
    """Consumes the rows up to the header."""
    for number, row in islice(rows, limits.ROWS_ABOVE_HEADER + 1):
        _check_columns(row, place, number)
        if not wanted.missing(row):
            return wanted.header(row, f"{place}{number}")
    return None


def _check_columns(row: Sequence[Any], place: str, number: int) -> None:
    if len(row) > limits.COLUMNS:
        raise InputError(f"{place}{number}: more than the limit of {limits.COLUMNS:,} columns.")


def _body(
    rows: Iterable[NumberedRow], header: Header, place: str, delimiter: str = ""
) -> list[Row]:
    body, names = [], header.names
    kept = [name in (*header.written, *header.rivals, "id") for name in names]
    for number, values in rows:
        _check_columns(values, place, number)
        if delimiter and any(cell.strip() for cell in values[len(names) :]):
            raise InputError(
                f"{place}{number}: has {len(values)} cells under a header of {len(names)}. "
                f"Put quotation marks around values that contain {delimiter!r}."
            )
        row = _row(f"{place}{number}", compress(zip(names, values, strict=False), kept), header)
        if row.values:
            body.append(row)
        if len(body) > limits.ROWS:
            raise InputError(f"{row.where}: more than the limit of {limits.ROWS:,} rows.")
    return body


def _row(where: str, named: Iterable[tuple[str, Any]], header: Header) -> Row:
    trimmed = ((name, cell.strip() if isinstance(cell, str) else cell) for name, cell in named)
    values = {name: cell for name, cell in trimmed if cell is not None and cell != ""}
    for name in header.in_milliseconds:
        if name in values:
            values[name] = cells.milliseconds(values[name], where, name) / 1000
    return Row(where, values)


def _no_header(content: Content, path: Path, wanted: Columns) -> NoHeaderError:
    """Describes the row that is most like a header."""
    rows = top_rows(content, path)[: limits.ROWS_ABOVE_HEADER + 1] or [[]]
    nearest = min(rows, key=lambda row: (len(wanted.missing(row)), len(row) < 3))
    lacking = _listed(wanted.missing(nearest) or wanted.required, wanted)
    return NoHeaderError(f"{path} has no header row with {lacking}. {columns.found(nearest)}")


def _listed(missing: Iterable[str], wanted: Columns) -> str:
    return ", ".join(repr(wanted.mapping.get(name) or name) for name in missing)

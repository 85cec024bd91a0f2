"""The rows of .xlsx workbooks, streamed: a stray cell far from the others costs no memory."""

import io
import itertools
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tlrr_jax import limits
from tlrr_jax.errors import InputError

Cells = tuple[int, Sequence[Any]]  # A row's number, and its values.

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP, _OLD_EXCEL))


def sheets(data: bytes, path: Path) -> Iterator[tuple[str, Iterator[Cells]]]:
    """Each sheet's title and rows."""
    import openpyxl

    def unreadable(error: Exception) -> InputError:
        return InputError(
            f"{path} is not a readable .xlsx workbook ({error}). If it is .xls, .ods or .numbers, "
            "or has a password, save it as plain .xlsx."
        )

    def rows(sheet: Any) -> Iterator[Cells]:
        sheet.reset_dimensions()  # Many programs state them wrongly.
        try:
            cells = itertools.islice(sheet.iter_rows(values_only=True), 2 * limits.ROWS)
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


def column_letters(names: Sequence[str]) -> dict[str, str]:
    from openpyxl.utils import get_column_letter

    return {name: get_column_letter(k) for k, name in enumerate(names, 1)}

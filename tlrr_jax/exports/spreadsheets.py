"""What the CSV files and workbooks that we write have in common."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tlrr_jax.errors import InputError
from tlrr_jax.exports.texts import one_line
from tlrr_jax.readers.cells import as_cell

_DECIMALS = 4
_WIDEST_COLUMN = 50  # Characters.


def check_name(path: Path, flag: str) -> None:
    """Another extension promises a format that the file would not have."""
    if path.suffix.lower() not in (".csv", ""):
        raise InputError(
            f"{flag} writes CSV, which spreadsheets open, and not {path.suffix}. "
            f"Name {path.stem}.csv."
        )


def as_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    """A value that is None or missing leaves its cell empty. Text never runs as a formula."""
    table = io.StringIO()
    writer = csv.DictWriter(table, columns)
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    text = table.getvalue()
    # A byte-order mark tells Excel that this is UTF-8. Plain ASCII needs none.
    return text if text.isascii() else f"\ufeff{text}"


def as_workbook(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    """A sheet to review: it opens with an empty column `correct`, which offers yes and no."""
    import openpyxl
    from openpyxl.worksheet.datavalidation import DataValidation

    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.append(["correct", *columns])
    for row in rows:
        values = (row.get(name) for name in columns)
        sheet.append([None, *(one_line(v) if isinstance(v, str) else _cell(v) for v in values)])
    for column in sheet.columns:
        for cell in column:
            if isinstance(cell.value, str):  # Or `=1` is a formula, and `#N/A` an error.
                cell.data_type, cell.quotePrefix = "s", True
        longest = max(len(str(cell.value or "")) for cell in column)
        sheet.column_dimensions[column[0].column_letter].width = min(longest + 4, _WIDEST_COLUMN)
    choice = DataValidation("list", '"yes,no"', allow_blank=True, sqref="A2:A1048576")
    sheet.add_data_validation(choice)
    sheet.freeze_panes, sheet.auto_filter.ref = "A2", sheet.dimensions
    workbook.save(data := io.BytesIO())
    return data.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str):
        return as_cell(value)
    return round(value, _DECIMALS) if isinstance(value, float) else value

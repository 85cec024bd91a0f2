"""What the CSV files that we write have in common."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tlrr_jax.errors import InputError
from tlrr_jax.readers.cells import as_cell

_DECIMALS = 4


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


def _cell(value: object) -> object:
    if isinstance(value, str):
        return as_cell(value)
    return round(value, _DECIMALS) if isinstance(value, float) else value

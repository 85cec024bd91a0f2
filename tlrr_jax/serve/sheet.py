"""A user's CSV file of annotations, opened for editing and saved in the style that it had."""

import csv
import dataclasses
import io
import json
from collections.abc import Mapping
from pathlib import Path

from tlrr_jax.errors import InputError
from tlrr_jax.readers import tables, text_files
from tlrr_jax.readers.annotations import own_rows
from tlrr_jax.readers.columns import Columns

_OPTIONAL = ("correct", "split", "fingerprint")


@dataclasses.dataclass
class Line:
    number: int | None  # Where it starts in the file that was read.
    cells: list[str]


class Sheet:
    """Every cell that is not set keeps its text. A column that is lacking is added once set."""

    def __init__(self, data: bytes, path: Path) -> None:
        self._encoding, self._was_ascii = json.detect_encoding(data), data.isascii()
        text = text_files.decode(data, path)
        self._newline = "\r\n" if "\r\n" in data.decode(self._encoding) else "\n"
        text = text if text.strip() else ",".join(own_rows.REQUIRED) + "\n"
        wanted = Columns(own_rows.REQUIRED, _OPTIONAL)
        table = tables.parse(text, path, wanted)
        if not (table.header and table.delimiter):
            raise InputError(f"{path} is not CSV, and marks are saved as CSV.")
        self._names, self._delimiter = list(table.header.names), table.delimiter
        self._in_milliseconds = table.header.in_milliseconds
        self._decimal_mark = max(own_rows.decimal_marks(table))  # "." where both occur.

        physical = io.StringIO(text).readlines()
        above = next(k for k in range(len(physical)) if not wanted.missing(self._row(physical[k:])))
        self._title = "".join(physical[:above])
        reader = csv.reader(physical[above:], delimiter=self._delimiter, skipinitialspace=True)
        self._header, self.lines = next(reader), list[Line]()
        number = above + reader.line_num + 1
        for cells in reader:
            self.lines.append(Line(number, cells))
            number = above + reader.line_num + 1

    def get(self, line: Line, column: str) -> str:
        return dict(zip(self._names, line.cells, strict=False)).get(column, "").strip()

    def set(self, line: Line, column: str, value: str | float) -> None:
        """A number is a time in seconds."""
        if column not in self._names:
            self._names.append(column)
            self._header.append(column)
        if not isinstance(value, str):
            is_milliseconds = column in self._in_milliseconds
            value = f"{value * 1000:.0f}" if is_milliseconds else f"{value:.3f}".rstrip("0")
            value = value.removesuffix(".").replace(".", self._decimal_mark)
        line.cells += [""] * (len(self._names) - len(line.cells))
        line.cells[self._names.index(column)] = value

    def as_written(self, line: Line) -> dict[str, str]:
        """The row's cells under the file's own headings, from which `append` makes it again."""
        return dict(zip(self._unique_headings(), line.cells, strict=False))

    def append(self, written: Mapping[str, str]) -> Line:
        self.lines.append(Line(None, [written.get(name, "") for name in self._unique_headings()]))
        return self.lines[-1]

    def as_bytes(self) -> bytes:
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self._delimiter, lineterminator="\n")
        writer.writerow(self._header)
        for line in self.lines:
            writer.writerow(
                line.cells and line.cells + [""] * (len(self._header) - len(line.cells))
            )
        whole = (self._title + text.getvalue()).replace("\n", self._newline)
        # A byte-order mark tells Excel that this is UTF-8. Plain ASCII needs none.
        needs_mark = self._was_ascii and self._encoding == "utf-8" and not whole.isascii()
        return whole.encode("utf-8-sig" if needs_mark else self._encoding)

    def _row(self, physical: list[str]) -> list[str]:
        reader = csv.reader(physical, delimiter=self._delimiter, skipinitialspace=True)
        return next(reader, [])

    def _unique_headings(self) -> list[str]:
        return [f"{name} {self._header[:k].count(name)}" for k, name in enumerate(self._header)]

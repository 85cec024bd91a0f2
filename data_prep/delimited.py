"""The rows of CSV and its kin."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tlrr_jax.errors import InputError

Cells = tuple[int, list[str]]  # A row's first line, and its values.

_DELIMITERS = "\t;,|"
_TOP_CHARACTERS, _SAMPLE_LINES, _SAMPLE_WIDTH = 200_000, 20, 2_000


def read(
    text: str, path: Path, is_header: Callable[[Sequence[str]], bool]
) -> tuple[str, Iterator[Cells]]:
    """The delimiter, and the rows. Faulty quoting is let pass only above the header."""
    top = text[:_TOP_CHARACTERS].split("\n")
    pieces = (re.split(f"[{_DELIMITERS}]", line) for line in top)
    above = next((k for k, cells in enumerate(pieces) if is_header(cells)), 0)
    delimiter = _delimiter([line[:_SAMPLE_WIDTH] for line in top[above : above + _SAMPLE_LINES]])
    return delimiter, _rows(text, delimiter, above, path)


def _delimiter(lines: Sequence[str]) -> str:
    """CleverCSV chooses among the header's marks. A title would mislead it, and is left out."""
    offered = [mark for mark in _DELIMITERS if mark in lines[0]]
    if len(offered) < 2:
        return "".join(offered) or "\t"  # A lone column's sentences keep their commas.
    import clevercsv

    dialect = clevercsv.Sniffer().detect("\n".join(lines), offered)
    return dialect.delimiter if dialect and dialect.delimiter else offered[0]


def _rows(text: str, delimiter: str, above: int, path: Path) -> Iterator[Cells]:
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

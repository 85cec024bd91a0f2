"""The rows of CSV and its kin."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tlrr_jax.errors import InputError

_DELIMITERS = "\t;,|"  # Tabs come first, so that a lone column of sentences keeps its commas.
_TOP_CHARACTERS, _TOP_LINES = 200_000, 500


def read(
    text: str, path: Path, named_share: Callable[[Sequence[str]], float]
) -> tuple[str, Iterator[tuple[int, list[str]]]]:
    """The delimiter, and each row's first line and cells.

    Nothing is guessed: the delimiter is the mark between the header's names. Sniffers, CleverCSV
    among them, are misled by titles and decimal commas.
    """
    lines = text[:_TOP_CHARACTERS].split("\n")[:_TOP_LINES]
    for least in (1, 0.5):  # A line break in a header's cell leaves only a part on each line.
        for above, line in enumerate(lines):
            if marks := [mark for mark in _DELIMITERS if named_share(line.split(mark)) >= least]:
                delimiter = max(marks, key=line.count)
                return delimiter, _rows(text, delimiter, above, path)
    return _DELIMITERS[0], iter(())


def _rows(text: str, delimiter: str, above: int, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Faulty quoting is let pass only in the lines `above` the header."""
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

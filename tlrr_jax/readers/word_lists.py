"""Lists of verbs or nouns: bare, or a column of a table."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tlrr_jax.errors import InputError
from tlrr_jax.readers import cells, columns, tables

_log = logging.getLogger(__name__)
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)
_WORD = re.compile(r"\w[\w'.-]*")


def read(path: Path, kind: str) -> list[str]:
    """Lower-case words: the column of this `kind`, "verb" or "noun", or else all of the file's."""
    content = tables.load(path)
    if isinstance(content, str):
        content = _COMMENT.sub("", content)
    filled = tables.filled_cells(content, path)
    words = _words(_under_header(content, path, kind, filled) or filled, path)
    if not words:
        raise InputError(f"{path} lists no {kind}s.")
    return words


def _under_header(content: tables.Content, path: Path, kind: str, filled: list[Any]) -> list[Any]:
    """The cells of the column that is headed as this `kind`, or `word`. None in a bare list."""
    for name in (kind, "word"):
        try:
            table = tables.parse(content, path, columns.Columns([name]))
        except tables.NoHeaderError:
            continue
        listed = [row.values[name] for row in table.rows if name in row.values]
        is_wide = table.header is not None and len(table.header.names) > 1
        has_counts = any(map(str.isdecimal, _words(filled, path)))
        # "noun" and "word" are nouns too. A header stands first and alone, or beside others.
        is_beside_others = is_wide and (name == kind or has_counts)
        if listed and (is_beside_others or columns.named(filled[:1], [name])):
            _log.info("Reading the %ss of %s from below its header.", kind, path)
            ends_in_total = is_wide and has_counts and _TOTAL.fullmatch(str(listed[-1]))
            return listed[:-1] if ends_in_total else listed
    return []


def _words(values: Iterable[object], path: Path) -> list[str]:
    texts = (cells.text(value, str(path), "a word").lower() for value in values)
    return list(dict.fromkeys(word for text in texts for word in _WORD.findall(text)))
